"""A flat map of the patches, on which those that are alike lie together."""

import numpy as np

from octcadx.labelling.embedding import Vectors

_LANDMARKS, _NEIGHBOURS = 700, 4
_FEWEST_FOR_TSNE = 20
_CHUNK = 8000


class MapProjection:
    """t-SNE of a sample. Any other patch lies among the sampled ones that are most like it."""

    def __init__(self, vectors: Vectors) -> None:
        from sklearn.manifold import TSNE  # slow to import

        self._landmarks = np.random.default_rng(0).permutation(vectors)[:_LANDMARKS]
        spots = self._landmarks[:, :2]
        if len(spots) >= _FEWEST_FOR_TSNE:
            tsne = TSNE(perplexity=min(30, len(spots) / 4), max_iter=400, random_state=0)
            spots = tsne.fit_transform(self._landmarks)
        self._spots = (spots - spots.min(axis=0)) / (np.ptp(spots, axis=0) + 1e-6)

    def spots(self, vectors: Vectors) -> Vectors:
        """(patches, 2), from 0 to 1."""
        chunks = np.array_split(vectors, len(vectors) // _CHUNK + 1)
        return np.concatenate([self._place(chunk) for chunk in chunks])

    def _place(self, vectors: Vectors) -> Vectors:
        distances, count = 1 - vectors @ self._landmarks.T, min(_NEIGHBOURS, len(self._spots))
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        weights = (np.take_along_axis(distances, nearest, axis=1) + 1e-3) ** -3
        weights /= weights.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("pn,pnx->px", weights, self._spots[nearest]))
