"""A segmentation model's output for one volume, and how well it agrees with painted masks."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_REGION_NUMBERS = 256


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A region number for each pixel, compressed because nearly all pixels have the same one.

    The arrays are stored under these field names.
    """

    deflated: NDArray[np.uint8]
    shape: NDArray[np.int64]

    @classmethod
    def of(cls, regions: NDArray[np.uint8]) -> Self:
        deflated = zlib.compress(regions.tobytes(), level=1)
        return cls(np.frombuffer(deflated, np.uint8), np.array(regions.shape))

    @property
    def regions(self) -> NDArray[np.uint8]:
        """(frames, rows, columns): each pixel's region number, 0 for background."""
        return np.frombuffer(zlib.decompress(self.deflated.data), np.uint8).reshape(self.shape)


class IouAccumulator:
    """Intersection over union, pooled over all the pixels that are added."""

    def __init__(self) -> None:
        self._intersection, self._union = np.zeros((2, _REGION_NUMBERS), np.int64)

    def add(self, truth: NDArray[Any], predicted: NDArray[Any]) -> None:
        def count(numbers: NDArray[Any]) -> NDArray[np.intp]:
            return np.bincount(numbers.ravel(), minlength=_REGION_NUMBERS)

        intersection = count(truth[truth == predicted])
        self._intersection += intersection
        self._union += count(truth) + count(predicted) - intersection

    @property
    def iou(self) -> dict[int, float]:
        """The IoU of each region that was painted or predicted, without the background."""
        present = np.flatnonzero(self._union).tolist()
        return {n: float(self._intersection[n] / self._union[n]) for n in present if n}

    @property
    def mean_iou(self) -> float | None:
        return float(np.mean([*self.iou.values()])) if self.iou else None
