"""Telling from its pixels whether a file is still being written."""

import numpy as np

from octcadx.scans.volume import Volume


def blank_frames(volume: Volume) -> int:
    """How many frames are blank. A device may create a file at full size, and fill it later."""
    return sum(bool(frame.min() == frame.max()) for frame in volume.frames)


def ends_blank(volume: Volume) -> bool:
    """Whether the last frame ends in a blank row, while the first frame does not."""
    first, last = volume.frames[0, -1], volume.frames[-1, -1]
    return bool(last.min() == last.max() and first.min() != first.max())


def is_part_of(part: Volume, whole: Volume) -> bool:
    """Whether `part` is the start of `whole`, perhaps partly blank, or some of its frames."""
    if part.frames.shape[1:] != whole.frames.shape[1:] or len(part.frames) > len(whole.frames):
        return False
    unfilled = part.frames[part.frames != whole.frames[: len(part.frames)]]
    if not unfilled.size or unfilled.min() == unfilled.max():
        return True
    return len(part.frames) < len(whole.frames) and shared_frames(part, whole) == len(part.frames)


def shared_frames(one: Volume, other: Volume) -> int:
    """How many frames of `one` are among the other's."""
    by_middle_row = {frame[len(frame) // 2].tobytes(): frame for frame in other.frames}
    likely = ((frame, by_middle_row.get(frame[len(frame) // 2].tobytes())) for frame in one.frames)
    return sum(match is not None and np.array_equal(frame, match) for frame, match in likely)
