"""The cross vote: from a heat matrix to a volume's verdict."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

Verdict = Literal["high-risk", "review", "inadequate", "low-risk"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

_ARMS = 4
REVIEW_THRESHOLD = 0.5
WEAK_SIGN = 0.3
"""A lesion of half a millimetre may be too small for a cross, and reach only this risk."""
_MAX_UNREADABLE = 0.25


@dataclass(frozen=True, eq=False)
class CrossVote:
    """The outcome of the cross vote on one heat matrix."""

    verdict: Verdict
    """One of "high-risk", "review", "inadequate" and "low-risk"."""
    crosses: list[tuple[int, int]]
    """The (frame, patch) at the centre of each cross."""
    hot: NDArray[np.bool_]
    """(frames, patches): the cells whose risk reaches the threshold."""
    in_cross: NDArray[np.bool_]
    """(frames, patches): the crosses' centres and their hot arms."""


def cross_vote(
    risk: ArrayLike, threshold: float = 0.8, *, arms: int = 4, wrap: bool = False
) -> CrossVote:
    """Give the verdict for a (frames, patches) matrix of risks from 0 to 1.

    NaN or None marks an unreadable cell. A cell is hot if its risk reaches `threshold`. A cross is
    a hot cell with at least `arms` hot neighbours out of four, where a neighbour that is unreadable
    or outside the matrix counts as hot. With `wrap`, a frame's last patch lies next to its first.

    The verdict is `high-risk` if there is a cross. Otherwise it is `inadequate` if the unreadable
    cells could hide a lesion, `review` if a cell is hot or there would be a cross at a threshold
    of 0.5, and `low-risk` if none of these holds.
    """
    matrix = np.asarray(risk)
    # A float32 matrix stays so: its 0.7 is below a float64 threshold of 0.7.
    matrix = matrix if matrix.dtype.kind == "f" else matrix.astype(float)
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"a heat matrix must have the shape (frames, patches), not {matrix.shape}")
    if ((matrix < 0) | (matrix > 1 + 1e-6)).any() or not 0 < threshold <= 1:
        raise ValueError("risks and the threshold must lie between 0 and 1")
    if not 0 <= arms <= _ARMS:
        raise ValueError("arms must be from 0 to 4")

    def surrounded(level: float) -> NDArray[np.bool_]:
        return _count_neighbours(matrix < level, wrap) <= _ARMS - arms

    def centres(level: float) -> NDArray[np.bool_]:
        return (matrix >= level) & surrounded(level)

    hot, crossed, unread = matrix >= threshold, centres(threshold), np.isnan(matrix)
    may_be_centre = unread & surrounded(min(threshold, REVIEW_THRESHOLD))
    verdict: Verdict
    if crossed.any():
        verdict = "high-risk"
    elif could_hide_lesion(unread, wrap) or may_be_centre.any():
        verdict = "inadequate"
    elif hot.any() or centres(REVIEW_THRESHOLD).any():
        verdict = "review"
    else:
        verdict = "low-risk"
    crosses = [(int(frame), int(patch)) for frame, patch in np.argwhere(crossed)]
    return CrossVote(
        verdict, crosses, hot, crossed | (hot & (_count_neighbours(crossed, wrap) > 0))
    )


def could_hide_lesion(unread: NDArray[np.bool_], wrap: bool = False) -> bool:
    """Whether over a quarter of the cells are unread, or a block of 2 frames by 2 patches is."""
    cells = np.hstack([unread, unread[:, :1]]) if wrap else unread
    in_two_frames = cells[:-1] & cells[1:]
    block = in_two_frames[:, :-1] & in_two_frames[:, 1:]
    return bool(unread.mean() > _MAX_UNREADABLE or block.any())


def cross_level(risk: NDArray[np.float64], arms: int, wrap: bool) -> float:
    """The highest threshold at which there is a cross; 0 if nothing is readable."""
    padded = np.pad(np.nan_to_num(risk, nan=1), 1, constant_values=1)
    if wrap:
        padded[:, 0], padded[:, -1] = padded[:, -2], padded[:, 1]
    neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    weakest_needed = np.sort(neighbours, axis=0)[_ARMS - arms] if arms else 1
    return float(np.minimum(np.nan_to_num(risk), weakest_needed).max())


def _count_neighbours(cells: NDArray[np.bool_], wrap: bool) -> NDArray[np.int_]:
    padded: NDArray[np.int_] = np.pad(cells.astype(int), 1)
    if wrap:
        padded[:, 0], padded[:, -1] = padded[:, -2], padded[:, 1]
    return np.asarray(padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:])
