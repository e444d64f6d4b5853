"""Telling a file that is still being written from one that is whole, by its pixels."""

import numpy as np

from octcadx.scans.volume import Volume


def blank_frames(volume: Volume) -> int:
    """A device may create a file at its full size, and fill it later."""
    return sum(bool(frame.min() == frame.max()) for frame in volume.frames)


def ends_blank(volume: Volume) -> bool:
    """The last frame's last row has one value, and the first frame's has not."""
    first, last = volume.frames[0, -1], volume.frames[-1, -1]
    return bool(last.min() == last.max() and first.min() != first.max())


def is_part_of(part: Volume, whole: Volume) -> bool:
    """It has the whole's first frames or one of its frames, perhaps with pixels still unfilled."""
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
    return sum(twin is not None and np.array_equal(frame, twin) for frame, twin in likely)
