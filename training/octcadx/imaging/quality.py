"""Where a frame shows readable tissue, and what is lacking where it does not.

Tissue is a deep, unbroken run of signal well above the noise, with speckle that the detector has
not clipped, that fades or has layers, under a surface and with room beneath. Anything else is
unreadable, whatever caused it.
Every threshold is a ratio of the frame's own levels, so bit depth and gain do not matter.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from octcadx.imaging.tissue import CLIPPED_STEP, DepthProfile

Flags = NDArray[np.bool_]

# Of the way from background to peak.
_SIGNAL = 0.15
_SIGNAL_OVER_NOISE = 1.25
# Of the strip's depth: thicker than a sheath or a couplant band.
_TISSUE_DEPTH = 0.13
# Of the strip's depth: most of an epithelium.
_ROOM_BENEATH = 1 / 3
_MOST_CLIPPED = 0.3
# Of the tissue's level: its grain across and down, and its change with depth.
_LEAST_SPECKLE, _LEAST_ROUGHNESS, _LEAST_VARIATION = 0.04, 0.004, 0.045
# Light rises at a surface, and then fades more gently.
_STEEPEST_FALL = 1.9


class QualityDefect(IntEnum):
    NONE = 0
    NO_CONTACT = 1
    NOISE = 2
    GLARE = 3
    OUT_OF_RANGE = 4
    NO_TEXTURE = 5


def flaws_of_bins(profile: DepthProfile, top: int, height: int) -> NDArray[np.int_]:
    """For each bin of columns, within the strip."""
    strip, run = slice(top, top + height), max(1, round(_TISSUE_DEPTH * height))
    light, span = profile.smooth - profile.background, profile.peak - profile.background
    margin = max(_SIGNAL * span, _SIGNAL_OVER_NOISE * profile.noise)
    lit = light > margin
    signal = lit & (profile.speckle > margin / 100)

    def middles(rows: Flags, length: int = run) -> Flags:
        """Of the strip's runs of that length."""
        kept = np.zeros_like(rows)
        kept[strip] = minimum_filter1d(rows[strip], length, axis=0, mode="constant")
        return kept

    deep_light, tissue = middles(lit), middles(signal)
    bright, found = deep_light.any(axis=0), tissue.any(axis=0)
    surface = np.where(found, tissue.argmax(axis=0), deep_light.argmax(axis=0)) - run // 2
    depth = np.arange(len(light))[:, None] - surface
    upper = np.where(found, signal, lit) & (depth >= 0) & (depth < 2 * run)

    level = _mean(light, upper)
    roughness = np.abs(np.diff(profile.level, axis=0, prepend=profile.level[:1]))
    textured = found & (_mean(profile.speckle, upper) > _LEAST_SPECKLE * level)
    textured &= _mean(roughness, upper) > _LEAST_ROUGHNESS * level
    clipped = _mean(profile.clipped, upper[::CLIPPED_STEP]) > _MOST_CLIPPED
    in_range = np.ones_like(found)
    if len(light) > height:  # or someone has cropped the frame, perhaps to tissue alone
        reach = max(run // 3, 1)
        padding = lit & ~signal  # such as the white corners of a scan that was levelled
        layers = uniform_filter1d(light * ~padding, reach, axis=0, mode="nearest")
        inner = middles(signal, 2 * reach)
        variation = np.sqrt(_mean((layers - _mean(layers, inner)) ** 2, inner))
        textured &= variation > _LEAST_VARIATION * level
        in_range = (surface > 0) & (len(light) - surface >= _ROOM_BENEATH * height)
        in_range &= ~_is_upside_down(layers, reach)

    firsts = {
        QualityDefect.GLARE: bright & clipped,
        QualityDefect.OUT_OF_RANGE: np.where(found, ~in_range, lit[-1] & ~bright),
        QualityDefect.NO_TEXTURE: bright & ~textured,
        QualityDefect.NONE: found,
        QualityDefect.NOISE: middles(light > _SIGNAL * span).any(axis=0) | (span <= margin),
    }
    return np.select(list(firsts.values()), list(firsts), QualityDefect.NO_CONTACT)


def _mean(values: NDArray[np.float32], rows: Flags) -> NDArray[np.float32]:
    """For each bin, over these rows."""
    return np.asarray(np.einsum("rb,rb->b", values, rows) / np.maximum(rows.sum(axis=0), 1), "f")


def _is_upside_down(layers: NDArray[np.float32], reach: int) -> Flags:
    """As in the mirror image that a probe gives when it is too close."""
    steps = layers[reach:] - layers[:-reach]
    return np.asarray(-steps.min(axis=0) > _STEEPEST_FALL * steps.max(axis=0))
