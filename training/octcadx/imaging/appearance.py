"""What a frame looks like as a whole, and whether that is like the frames that a model learnt from.

It uses no network: a fine-tuned one maps anything at all to its classes, and its features
told retina from cervix far less surely than these figures do.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from octcadx.imaging.grid import PatchGrid
from octcadx.imaging.threads import parallel_map
from octcadx.scans.volume import Pixels

AppearanceFeatures = NDArray[np.float32]

FIGURES = 29
_SCALES, _GRAIN_SCALES, _LAYER_SCALE = 6, 2, 3
_SMALLEST_SIDE = 2**_SCALES
_FAINTEST = 1e-3
# In the root mean square of whitened figures, where a typical training frame has under 1.
_LIMIT = 1.7


@dataclass(frozen=True, eq=False)
class AppearanceModel:
    """A Gaussian over the looks of a model's training frames."""

    mean: AppearanceFeatures
    whitening: AppearanceFeatures

    @classmethod
    def of(cls, looks: AppearanceFeatures, patients: int) -> Self:
        # Few patients show little of how healthy people differ, so more is allowed for.
        allowance = min(0.05 + 0.3 / patients, 0.1)
        spread = np.cov(looks, rowvar=False, bias=True) if len(looks) > 1 else 0
        precision = np.linalg.inv(spread + allowance**2 * np.eye(FIGURES))
        return cls(looks.mean(axis=0), np.linalg.cholesky(precision).astype(np.float32))

    def is_strange(self, looks: AppearanceFeatures) -> NDArray[np.bool_]:
        distance = np.sqrt((((looks - self.mean) @ self.whitening) ** 2).mean(axis=1))
        return np.asarray(distance > _LIMIT)


def appearance_features(frames: Pixels, grid: PatchGrid) -> AppearanceFeatures:
    """(frames, FIGURES), over each frame's readable windows; NaN where it has none."""

    def look(frame: int) -> NDArray[np.float64]:
        top, lefts = grid.tops[frame], np.compress(grid.readable[frame], grid.lefts).tolist()
        if not lefts:
            return np.full(FIGURES, np.nan)
        return _look(frames[frame, top : top + grid.height, lefts[0] : lefts[-1] + grid.width])

    return np.array(parallel_map(look, range(len(frames))), np.float32)


def _look(strip: Pixels) -> NDArray[np.float64]:
    """Detail at each scale and direction, the spread of brightness, and which way it falls."""
    short = [(0, max(_SMALLEST_SIDE - side, 0)) for side in strip.shape]
    image = np.pad(strip, short, "symmetric").astype(np.float32)
    detail, scaled = [], []
    for scale in range(_SCALES):
        image, directions = _halve(image)
        bright = image - image.min() + np.finfo(np.float32).eps
        detail += [np.einsum("rc,rc", one, bright) / bright.sum() for one in directions]
        detail += [one.mean() for one in directions if scale < _GRAIN_SCALES]
        scaled.append(image)
    layers = scaled[_LAYER_SCALE].astype(float)
    darkest, *levels, brightest = np.percentile(layers, (2, 25, 50, 75, 90, 99))
    span, steps = brightest - darkest or 1, layers[2:] - layers[:-2]
    lopsided = (steps * np.abs(steps)).sum() / ((steps**2).sum() or 1)
    # Weighted so that a tenth is about as telling in each figure.
    brightness = 3 * (np.array(levels) - darkest) / span
    return np.concatenate([np.log(np.divide(detail, span) + _FAINTEST), brightness, [2 * lopsided]])


def _halve(image: Pixels) -> tuple[Pixels, list[Pixels]]:
    """One step of the Haar transform: the means, and the size of the detail in 3 directions."""
    rows, columns = (side // 2 * 2 for side in image.shape)
    above, below = image[0:rows:2, :columns] / 4, image[1:rows:2, :columns] / 4
    sums, differences = above + below, above - below
    across = sums[:, ::2] - sums[:, 1::2]
    down, diagonal = (differences[:, ::2] + sign * differences[:, 1::2] for sign in (1, -1))
    return sums[:, ::2] + sums[:, 1::2], [np.abs(one) for one in (across, down, diagonal)]
