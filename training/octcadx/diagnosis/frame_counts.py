"""How many frames a whole volume has. No file says so, so it is learnt from other volumes."""

import math
from collections.abc import Sequence
from statistics import median_high, mode

# A study may mix devices, and this many frames are a whole volume in the method's paper.
ENOUGH_FROM_ANY_DEVICE = 10


def usual_frames(counts: Sequence[int]) -> int:
    """The count that most volumes have. Where there is none, half of their median."""
    if not counts:
        return 1
    commonest = mode(counts)
    if 2 * counts.count(commonest) > len(counts):
        return commonest
    return math.ceil(median_high(counts) / 2)


def needed_by_device(same_exam: Sequence[int], earlier: Sequence[int]) -> int:
    return max(usual_frames(same_exam), min(usual_frames(earlier), ENOUGH_FROM_ANY_DEVICE))


def needed_by_model(trained_on: int) -> int:
    """Half of what it was trained on, since another clinic's device may take fewer."""
    return math.ceil(min(trained_on, ENOUGH_FROM_ANY_DEVICE) / 2)
