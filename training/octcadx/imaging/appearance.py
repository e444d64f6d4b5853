"""Out-of-distribution detection: whether a frame looks like a model's training frames.

It uses image statistics and no network. A fine-tuned network maps any image to its classes, and its
features separate retina from cervix far less reliably than these statistics do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from octcadx.imaging.grid import PatchGrid
from octcadx.imaging.threads import parallel_map
from octcadx.scans.volume import Pixels

AppearanceFeatures = NDArray[np.float32]
Devices = Sequence[Sequence[float]]
"""The offsets of the other devices that a model was checked on."""

FEATURE_COUNT = 29
_SCALES, _SPECKLE_SCALES, _LAYER_SCALE = 6, 2, 3
_MIN_SIDE = 2**_SCALES
_MIN_DETAIL = 1e-3
# For the root mean square of the whitened features. A typical training frame has less than 1.
_MAX_DISTANCE = 1.7


@dataclass(frozen=True, eq=False)
class AppearanceModel:
    """A Gaussian fitted to the training frames' features. It is stored under these field names."""

    mean: AppearanceFeatures
    whitening: AppearanceFeatures

    @classmethod
    def fit(cls, features: AppearanceFeatures, patients: int) -> Self:
        # A few patients show little of the normal variation, so the regularisation is stronger.
        ridge = min(0.05 + 0.3 / patients, 0.1)
        covariance = np.cov(features, rowvar=False, bias=True) if len(features) > 1 else 0
        precision = np.linalg.inv(covariance + ridge**2 * np.eye(FEATURE_COUNT))
        return cls(features.mean(axis=0), np.linalg.cholesky(precision).astype(np.float32))

    def offsets(self, features: AppearanceFeatures) -> AppearanceFeatures:
        """Each frame's whitened difference from the training frames."""
        return np.asarray((features - self.mean) @ self.whitening)


def from_nearest_device(offsets: AppearanceFeatures, devices: Devices) -> AppearanceFeatures:
    """(frames, features): the offsets from the training device or from `devices`, if nearer."""
    differences = offsets[:, None] - np.array([np.zeros(FEATURE_COUNT), *devices], np.float32)
    nearest = np.nan_to_num(differences**2).sum(axis=2).argmin(axis=1)
    return np.asarray(differences[range(len(offsets)), nearest])


def is_out_of_distribution(offsets: AppearanceFeatures) -> NDArray[np.bool_]:
    return np.asarray(np.sqrt((offsets**2).mean(axis=1)) > _MAX_DISTANCE)


def appearance_features(frames: Pixels, grid: PatchGrid) -> AppearanceFeatures:
    """(frames, FIGURES), from each frame's readable windows. NaN for a frame that has none."""

    def frame_features(frame: int) -> NDArray[np.float64]:
        top, lefts = grid.tops[frame], np.compress(grid.readable[frame], grid.lefts).tolist()
        if not lefts:
            return np.full(FEATURE_COUNT, np.nan)
        return _strip_features(
            frames[frame, top : top + grid.height, lefts[0] : lefts[-1] + grid.width]
        )

    return np.array(parallel_map(frame_features, range(len(frames))), np.float32)


def _strip_features(strip: Pixels) -> NDArray[np.float64]:
    """Detail at each scale and direction, brightness percentiles, and asymmetry with depth."""
    padding = [(0, max(_MIN_SIDE - side, 0)) for side in strip.shape]
    image = np.pad(strip, padding, "symmetric").astype(np.float32)
    detail, scaled = [], []
    for scale in range(_SCALES):
        image, directions = _haar_step(image)
        bright = image - image.min() + np.finfo(np.float32).eps
        detail += [np.einsum("rc,rc", one, bright) / bright.sum() for one in directions]
        detail += [one.mean() for one in directions if scale < _SPECKLE_SCALES]
        scaled.append(image)
    layers = scaled[_LAYER_SCALE].astype(float)
    darkest, *levels, brightest = np.percentile(layers, (2, 25, 50, 75, 90, 99))
    span, steps = brightest - darkest or 1, layers[2:] - layers[:-2]
    asymmetry = (steps * np.abs(steps)).sum() / ((steps**2).sum() or 1)
    # The weights make a change of 0.1 about equally significant in every feature.
    brightness = 3 * (np.array(levels) - darkest) / span
    return np.concatenate(
        [np.log(np.divide(detail, span) + _MIN_DETAIL), brightness, [2 * asymmetry]]
    )


def _haar_step(image: Pixels) -> tuple[Pixels, list[Pixels]]:
    """One step of the Haar transform: the means, and the size of the detail in 3 directions."""
    rows, columns = (side // 2 * 2 for side in image.shape)
    above, below = image[0:rows:2, :columns] / 4, image[1:rows:2, :columns] / 4
    sums, differences = above + below, above - below
    across = sums[:, ::2] - sums[:, 1::2]
    down, diagonal = (differences[:, ::2] + sign * differences[:, 1::2] for sign in (1, -1))
    return sums[:, ::2] + sums[:, 1::2], [np.abs(one) for one in (across, down, diagonal)]
