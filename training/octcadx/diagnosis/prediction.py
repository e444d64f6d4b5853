"""A classifier's output for one volume."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from octcadx.diagnosis.vote import CrossVote, could_hide_lesion
from octcadx.imaging.grid import PatchGrid


@dataclass(frozen=True, eq=False)
class Prediction:
    """Class probabilities and activation maps. The arrays are stored under these field names."""

    probabilities: NDArray[np.float32]
    """(frames, patches, classes), calibrated; NaN where a cell is unreadable."""
    cam: NDArray[np.float16]
    """(frames, classes, rows, columns): calibrated logits over each frame's strip, or NaN."""
    strange: NDArray[np.bool_]
    """(frames,): whether each frame is out of distribution."""

    @property
    def unfamiliar(self) -> bool:
        """Whether so much of the volume is out of distribution that it cannot be low-risk."""
        return bool(self.strange.any()) and could_hide_lesion(self.unread | self.strange[:, None])

    @property
    def unread(self) -> NDArray[np.bool_]:
        """(frames, patches): the cells that could not be read."""
        return np.asarray(np.isnan(self.probabilities).any(axis=-1))

    def untrusted_cells(self, vote: CrossVote) -> NDArray[np.bool_]:
        """(frames, patches): the cells whose low risk means nothing, and must not be shown."""
        return np.asarray(self.unfamiliar & self.strange[:, None] & ~vote.hot)

    def probability_of(self, classes: Sequence[int]) -> NDArray[np.float64]:
        """(frames, patches): the summed probability of these classes."""
        summed: NDArray[np.float64] = self.probabilities[..., classes].sum(axis=-1, dtype=float)
        return np.minimum(summed, 1)

    def activation_maps(
        self, classes: Sequence[int], grid: PatchGrid, shape: tuple[int, int], rows: int
    ) -> NDArray[np.float32]:
        """(frames, *shape): where these classes are likely, over whole frames `rows` deep.

        The values are probabilities and are not normalised, so a benign frame stays dark.
        """
        maps = np.zeros((len(self.cam), *shape), np.float32)
        depth = max(1, round(grid.height * shape[0] / rows))
        for frame in np.flatnonzero(grid.readable.any(axis=1)):
            logits = np.stack([_resize(plane, depth, shape[1]) for plane in self.cam[frame]])
            odds = np.exp(logits - logits.max(axis=0))
            top = min(round(grid.tops[frame] * shape[0] / rows), shape[0] - depth)
            maps[frame, top : top + depth] = odds[list(classes)].sum(axis=0) / odds.sum(axis=0)
        return maps


def _resize(plane: NDArray[np.float16], rows: int, columns: int) -> NDArray[np.float32]:
    picture = Image.fromarray(np.nan_to_num(plane).astype(np.float32))
    return np.asarray(picture.resize((columns, rows), Image.Resampling.BICUBIC))
