"""A space in which patches lie close if their tissue is alike. It is learnt without labels.

Published features also tell where a patch lies in its window, and how it is tilted and lit. The
directions in which they drift under such changes are shrunk, and the largest of the rest are kept.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, eigh, solve_triangular

Vectors = NDArray[np.float32]

DIMENSIONS = 64
_SHRINKAGE = 0.3
_TINY = 1e-6


@dataclass(frozen=True)
class Embedding:
    centre: Vectors
    axes: Vectors
    """(features, DIMENSIONS)"""

    @classmethod
    def fit(cls, features: np.ndarray, drifts: np.ndarray) -> Self:
        features = features.astype(np.float32)
        centre, spread = features.mean(axis=0), features.std(axis=0)
        spread += 0.01 * spread.mean() + _TINY
        moves = drifts / spread
        noise = moves.T @ moves / max(len(moves), 1)
        width = len(noise)
        noise[np.diag_indices(width)] += _SHRINKAGE * (np.trace(noise) / width or 1)
        root = cholesky(noise, lower=True)
        quiet = _unit(solve_triangular(root, ((features - centre) / spread).T, lower=True).T)
        _, largest = eigh(quiet.T @ quiet, subset_by_index=(width - DIMENSIONS, width - 1))
        return cls(centre, solve_triangular(root.T, largest[:, ::-1]) / spread[:, None])

    def place(self, features: np.ndarray) -> Vectors:
        """(patches, DIMENSIONS), each of length 1."""
        return _unit((features - self.centre) @ self.axes)


def rbf_kernel(these: Vectors, those: Vectors) -> Vectors:
    """(these, those): a Gaussian kernel, which is 1 for the same patch."""
    products: Vectors = these @ those.T
    products -= 1
    np.exp(products, out=products)
    return products


def _unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / (lengths + _TINY), np.float32)
