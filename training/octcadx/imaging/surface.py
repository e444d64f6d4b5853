"""Where the tissue's surface lies, in each bin of a frame's columns.

Tissue is the first deep layer of bright speckle. A sheath or a burnt-in line is too thin, a
catheter or a couplant band is too thin or too dim, and padding has no speckle.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octcadx.imaging.tissue import CLIPPED_STEP, DepthProfile

TISSUE_DEPTH = 0.13
"""As a fraction of the strip's depth. This is thicker than a sheath or a couplant band."""
UPPER_TISSUE = 1 / 3
"""As a fraction of the strip's depth. This holds most of an epithelium."""
SIGNAL_OVER_NOISE = 1.25
MAX_GLARE_FRACTION = 0.3
"""The fraction of saturated pixels above which a column counts as glare."""

# As fractions of a bin's brightest layer: the tissue's body, a dim layer of tissue on top of it,
# and a faint layer that may be either couplant or tissue.
_BODY, _DIM_LAYER, _FAINT_LAYER = 0.45, 0.33, 0.15
# The fraction of a layer's rows that must be bright. Tissue may have thin dark layers.
_FILLED = 0.8
# A bin with less than this fraction of the frame's bright tissue may show only a catheter.
_CLEAR = 0.45
# As a fraction of the frame's range: less speckle or less light than this is none.
_FLAT, _DARK = 0.005, 0.05


class Surface(NamedTuple):
    """The tissue's surface, with one value for each bin of columns."""

    rows: NDArray[np.intp]
    covered_from: NDArray[np.intp]
    """The first row of whatever lies on the tissue with no dark gap, such as couplant."""
    found: NDArray[np.bool_]
    clear: NDArray[np.bool_]
    """Whether the layer is bright enough to be tissue beyond doubt."""

    def above(self, top: int) -> NDArray[np.bool_]:
        """The bins whose tissue starts above a strip. Rows are sampled, so one step is allowed."""
        return self.found & (self.rows < top - CLIPPED_STEP)

    def below(self, top: int, height: int) -> NDArray[np.bool_]:
        """The bins whose upper tissue reaches below a strip."""
        return np.asarray(self.found & (self.rows + UPPER_TISSUE * height > top + height))


def find_surface(profile: DepthProfile, height: int) -> Surface:
    """Search the frame's whole depth. `height` is the strip's, and sets the scale of a layer."""
    light = profile.smooth[::CLIPPED_STEP] - np.float32(profile.background)
    speckle, span = profile.speckle[::CLIPPED_STEP], profile.peak - profile.background
    run = min(max(round(TISSUE_DEPTH * height / CLIPPED_STEP), 1), len(light))
    speckled = (speckle > _FLAT * span) & (profile.clipped <= MAX_GLARE_FRACTION)
    floor = max(SIGNAL_OVER_NOISE * profile.noise, _DARK * span)
    brightest = _run_sums(light * speckled, run).max(axis=0) / run

    bright = light > np.maximum(_BODY * brightest, floor)
    body = bright & speckled
    starts = _run_sums(body, run) >= _FILLED * run
    starts &= body[: len(starts)]
    found, first = starts.any(axis=0), starts.argmax(axis=0)

    row = np.arange(1, len(light) + 1, dtype=np.int32)[:, None]
    gaps = row * (~bright & (row <= first))
    signal = light * (light > np.maximum(speckle, floor))

    def top_of_layer(fraction: float) -> NDArray[np.intp]:
        """Dim epithelium or glare may lie on the body, and the strip must not skip them."""
        top = (gaps * (signal <= fraction * brightest)).max(axis=0)
        return np.where(top > 0, top, first) * CLIPPED_STEP  # with no gap, it is haze or padding

    upper = (row > first) & (row <= first + UPPER_TISSUE * height / CLIPPED_STEP)
    strength = np.einsum("rb,rb->b", light, upper) / upper.sum(axis=0).clip(1) * found
    clear = found & (strength >= _CLEAR * np.sort(strength)[int(0.9 * len(found))])
    return Surface(top_of_layer(_DIM_LAYER), top_of_layer(_FAINT_LAYER), found, clear)


def _run_sums(values: NDArray[np.float32 | np.bool_], run: int) -> NDArray[np.float32]:
    """The sum of each `run` consecutive rows, by the first of them."""
    sums = np.zeros((len(values) + 1, values.shape[1]), np.float32)
    np.cumsum(values, axis=0, dtype=np.float32, out=sums[1:])
    return sums[run:] - sums[:-run]
