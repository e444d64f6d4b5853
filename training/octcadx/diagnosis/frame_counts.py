"""How many frames a complete volume has. No file states this, so other volumes must show it."""

import math
from collections.abc import Sequence
from statistics import median_high, mode

# A study may mix devices, and this many frames are a complete volume in the method's paper.
ENOUGH_FROM_ANY_DEVICE = 10


def usual_frames(counts: Sequence[int]) -> int:
    """The count that most volumes have. If no count has a majority, half of the median."""
    if not counts:
        return 1
    commonest = mode(counts)
    if 2 * counts.count(commonest) > len(counts):
        return commonest
    return math.ceil(median_high(counts) / 2)


def needed_by_device(same_exam: Sequence[int], earlier: Sequence[int]) -> int:
    return max(usual_frames(same_exam), min(usual_frames(earlier), ENOUGH_FROM_ANY_DEVICE))


def needed_by_model(trained_on: int) -> int:
    """Half of the training volumes' frames, because another clinic's device may take fewer."""
    return math.ceil(min(trained_on, ENOUGH_FROM_ANY_DEVICE) / 2)
