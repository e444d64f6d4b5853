"""Taking turns, so that no patient or class crowds out the others."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]


def turn_of(groups: np.ndarray) -> Rows:
    """For each item, how many of its group come before it."""
    order = np.argsort(groups, kind="stable")
    turns = np.empty(len(groups), np.intp)
    turns[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return turns


def round_robin(rows: Rows, groups: np.ndarray) -> Rows:
    """Each group's first, then each one's second, and so on. `groups` is indexed by row."""
    return rows[np.argsort(turn_of(groups[rows]), kind="stable")]
