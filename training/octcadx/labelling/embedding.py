"""An embedding in which patches of similar tissue lie close together. It needs no labels.

Pretrained features also encode a patch's position, rotation and brightness. The embedding shrinks
the directions in which features drift under such changes, and keeps the principal components of the
rest.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, eigh, solve_triangular

Vectors = NDArray[np.float32]

DIMENSIONS = 64
_SHRINKAGE = 0.3
_EPSILON = 1e-6


@dataclass(frozen=True)
class Embedding:
    """A linear projection of features to unit vectors. The cache stores its fields by name."""

    centre: Vectors
    axes: Vectors
    """(features, DIMENSIONS)"""

    @classmethod
    def fit(cls, features: np.ndarray, drifts: np.ndarray) -> Self:
        features = features.astype(np.float32)
        centre, std = features.mean(axis=0), features.std(axis=0)
        std += 0.01 * std.mean() + _EPSILON
        scaled_drifts = drifts / std
        noise = scaled_drifts.T @ scaled_drifts / max(len(scaled_drifts), 1)
        width = len(noise)
        noise[np.diag_indices(width)] += _SHRINKAGE * (np.trace(noise) / width or 1)
        root = cholesky(noise, lower=True)
        whitened = _normalise(solve_triangular(root, ((features - centre) / std).T, lower=True).T)
        _, largest = eigh(whitened.T @ whitened, subset_by_index=(width - DIMENSIONS, width - 1))
        return cls(centre, solve_triangular(root.T, largest[:, ::-1]) / std[:, None])

    def transform(self, features: np.ndarray) -> Vectors:
        """Return unit vectors of shape (patches, DIMENSIONS)."""
        return _normalise((features - self.centre) @ self.axes)


def rbf_kernel(first: Vectors, second: Vectors) -> Vectors:
    """Return the Gaussian kernel between two sets of unit vectors. It is 1 for equal vectors."""
    products: Vectors = first @ second.T
    products -= 1
    np.exp(products, out=products)
    return products


def _normalise(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / (lengths + _EPSILON), np.float32)
