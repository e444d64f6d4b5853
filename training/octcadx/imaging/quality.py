"""Where a frame shows readable tissue, and what is wrong where it does not.

Tissue is a deep, unbroken run of signal well above the noise. It has speckle that the detector has
not clipped, it fades or has layers, and it lies under a surface with room beneath. Anything else is
unreadable, whatever the cause.

Every threshold is a ratio of the frame's own levels, so bit depth and gain do not matter.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from octcadx.imaging.surface import (
    MAX_GLARE_FRACTION,
    SIGNAL_OVER_NOISE,
    TISSUE_DEPTH,
    UPPER_TISSUE,
    Surface,
)
from octcadx.imaging.tissue import CLIPPED_STEP, DepthProfile

_BoolArray = NDArray[np.bool_]

# Signal starts at this fraction of the way from the background to the peak.
_SIGNAL = 0.15
# As fractions of the tissue's level: its speckle across and down, and its change with depth.
_MIN_SPECKLE, _MIN_ROUGHNESS, _MIN_VARIATION = 0.04, 0.004, 0.045
# Light rises at a surface, and then fades more gently.
_MAX_FALL = 1.9


class QualityDefect(IntEnum):
    """Why a part of a frame cannot be read. Findings store these numbers."""

    NONE = 0
    NO_CONTACT = 1
    NOISE = 2
    GLARE = 3
    OUT_OF_RANGE = 4
    NO_TEXTURE = 5
    OUTSIDE_STRIP = 6


def defects_of_bins(
    profile: DepthProfile, surface: Surface, top: int, height: int
) -> NDArray[np.int_]:
    """The `QualityDefect` of each bin of columns, within the strip."""
    strip, run = slice(top, top + height), max(1, round(TISSUE_DEPTH * height))
    light = profile.smooth - np.float32(profile.background)
    span = float(profile.peak - profile.background)
    margin = max(_SIGNAL * span, SIGNAL_OVER_NOISE * profile.noise)
    lit = light > margin
    signal = lit & (profile.speckle > margin / 100)

    def run_centres(rows: _BoolArray, length: int = run) -> _BoolArray:
        """The rows that are in the middle of a run of this length, within the strip."""
        kept = np.zeros_like(rows)
        whole, covered = rows[strip], 1
        while covered < length:  # doubling is several times quicker than a minimum filter
            step = min(covered, length - covered)
            whole, covered = whole[step:] & whole[:-step], covered + step
        kept[top + length // 2 :][: len(whole)] = whole
        return kept

    deep_light, tissue = run_centres(lit), run_centres(signal)
    bright, found = deep_light.any(axis=0), tissue.any(axis=0)
    start = np.where(found, tissue.argmax(axis=0), deep_light.argmax(axis=0)) - run // 2
    row = np.arange(len(light))[:, None]
    upper = np.where(found, signal, lit) & (row >= start) & (row < start + 2 * run)

    level = _mean(light, upper)
    roughness = np.abs(np.diff(profile.level, axis=0, prepend=profile.level[:1]))
    textured = found & (_mean(profile.speckle, upper) > _MIN_SPECKLE * level)
    textured &= _mean(roughness, upper) > _MIN_ROUGHNESS * level
    clipped = _mean(profile.clipped, upper[::CLIPPED_STEP]) > MAX_GLARE_FRACTION
    in_range, outside = np.ones_like(found), np.zeros_like(found)
    if len(light) > height:  # otherwise the frame was cropped, perhaps to tissue alone
        reach = max(run // 3, 1)
        padding = lit & ~signal  # such as the white corners of a scan that was levelled
        layers = uniform_filter1d(light * ~padding, reach, axis=0, mode="nearest")
        inner = run_centres(signal, 2 * reach)
        variation = np.sqrt(_mean((layers - _mean(layers, inner)) ** 2, inner))
        textured &= variation > _MIN_VARIATION * level
        in_range = (start > 0) & (len(light) - start >= UPPER_TISSUE * height)
        in_range &= ~_is_upside_down(layers, reach, surface)
        # A dim layer above the strip may be a catheter, unless it runs on into the strip.
        outside = surface.above(top) & (surface.clear | (found & (start <= top)))
        outside |= surface.below(top, height) & (top + height < len(light))

    by_priority = {
        QualityDefect.OUTSIDE_STRIP: outside,
        QualityDefect.GLARE: bright & clipped,
        QualityDefect.OUT_OF_RANGE: np.where(found, ~in_range, lit[-1] & ~bright),
        QualityDefect.NO_TEXTURE: bright & ~textured,
        QualityDefect.NONE: found,
        QualityDefect.NOISE: run_centres(light > _SIGNAL * span).any(axis=0) | (span <= margin),
    }
    defects = np.full(len(found), QualityDefect.NO_CONTACT.value)
    for defect, bins in reversed(by_priority.items()):
        defects[bins] = defect.value
    return defects


def _mean(values: NDArray[np.float32], rows: _BoolArray) -> NDArray[np.float32]:
    """Each bin's mean over these rows."""
    return np.asarray(np.einsum("rb,rb->b", values, rows) / np.maximum(rows.sum(axis=0), 1), "f")


def _is_upside_down(layers: NDArray[np.float32], reach: int, surface: Surface) -> _BoolArray:
    """Whether each bin shows the mirror image that a probe gives when it is too close."""
    steps = layers[reach:] - layers[:-reach]
    in_tissue = np.arange(reach, len(layers))[:, None] > surface.rows  # a catheter ends sharply too
    return np.asarray(-(steps * in_tissue).min(axis=0) > _MAX_FALL * steps.max(axis=0))
