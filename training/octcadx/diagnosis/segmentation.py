"""What a segmenter says of one volume, and how well that agrees with masks."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_NUMBERS = 256


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Kept deflated, since a mask is as large as its scan and nearly all one value."""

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
        self._both, self._either = np.zeros((2, _NUMBERS), np.int64)

    def add(self, truth: NDArray[Any], found: NDArray[Any]) -> None:
        def count(numbers: NDArray[Any]) -> NDArray[np.intp]:
            return np.bincount(numbers.ravel(), minlength=_NUMBERS)

        both = count(truth[truth == found])
        self._both += both
        self._either += count(truth) + count(found) - both

    @property
    def iou(self) -> dict[int, float]:
        """For each region that was painted or found. Background is no region."""
        present = np.flatnonzero(self._either).tolist()
        return {n: float(self._both[n] / self._either[n]) for n in present if n}

    @property
    def mean_iou(self) -> float | None:
        return float(np.mean([*self.iou.values()])) if self.iou else None
