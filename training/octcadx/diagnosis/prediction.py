"""A classifier's output for one volume."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from octcadx.diagnosis.vote import CrossVote, could_hide_lesion
from octcadx.imaging.appearance import AppearanceFeatures


@dataclass(frozen=True, eq=False)
class Prediction:
    """Class probabilities and activation maps. The arrays are stored under these field names."""

    probabilities: NDArray[np.float32]
    """(frames, patches, classes), calibrated; NaN where a cell is unreadable."""
    cam: NDArray[np.float16]
    """(frames, classes, rows, columns): calibrated logits over each frame's strip, or NaN."""
    strange: NDArray[np.bool_]
    """(frames,): whether each frame is out of distribution."""
    offset: AppearanceFeatures = field(default_factory=lambda: np.zeros(0, np.float32))
    """How the volume's appearance differs from the training scans. Empty if that is unknown."""
    tops: NDArray[np.int_] = field(default_factory=lambda: np.zeros(0, int))
    """(frames,): the first row of each strip. Empty in format 4."""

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

    def without_cam(self) -> Prediction:
        """A copy that is small enough to keep for every scan of a study."""
        return replace(self, cam=self.cam[:0].copy())
