"""Round-robin ordering, so that no patient or class crowds out the others."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]


def rank_in_group(groups: np.ndarray) -> Rows:
    """Return, for each item, how many items of the same group come before it."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def round_robin(rows: Rows, groups: np.ndarray) -> Rows:
    """Order rows as each group's first, then each group's second, and so on.

    `groups` is indexed by row.
    """
    return rows[np.argsort(rank_in_group(groups[rows]), kind="stable")]
