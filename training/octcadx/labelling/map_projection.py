"""A 2D map of the patches, on which similar patches lie close together."""

import numpy as np

from octcadx.labelling.embedding import Vectors

_LANDMARKS, _NEIGHBOURS = 700, 4
_MIN_FOR_TSNE = 20
_CHUNK = 8000


class MapProjection:
    """A t-SNE layout of a sample. Other patches are placed among their nearest sampled ones."""

    def __init__(self, vectors: Vectors) -> None:
        from sklearn.manifold import TSNE  # slow to import

        self._landmarks = np.random.default_rng(0).permutation(vectors)[:_LANDMARKS]
        positions = self._landmarks[:, :2]
        if len(positions) >= _MIN_FOR_TSNE:
            tsne = TSNE(perplexity=min(30, len(positions) / 4), max_iter=400, random_state=0)
            positions = tsne.fit_transform(self._landmarks)
        self._positions = (positions - positions.min(axis=0)) / (np.ptp(positions, axis=0) + 1e-6)

    def transform(self, vectors: Vectors) -> Vectors:
        """Return positions of shape (patches, 2), from 0 to 1."""
        chunks = np.array_split(vectors, len(vectors) // _CHUNK + 1)
        return np.concatenate([self._interpolate(chunk) for chunk in chunks])

    def _interpolate(self, vectors: Vectors) -> Vectors:
        distances, count = 1 - vectors @ self._landmarks.T, min(_NEIGHBOURS, len(self._positions))
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        weights = (np.take_along_axis(distances, nearest, axis=1) + 1e-3) ** -3
        weights /= weights.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("pn,pnx->px", weights, self._positions[nearest]))
