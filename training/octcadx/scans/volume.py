"""A scan in memory, and what every reader must make of its pixels."""

import hashlib
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from octcadx.language import tr, tr_noop

Pixels = NDArray[Any]

MAX_FRAMES = 2_000
MAX_FRAME_PIXELS = 50_000_000
MAX_VOLUME_BYTES = 1_000_000_000
MAX_SIDE, MAX_ASPECT_RATIO = 20_000, 100
_PRINT_SIDE, _FEWEST_RISES = 128, 100
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, eq=False)
class Volume:
    frames: Pixels
    """(frames, rows, columns), grey, larger is brighter."""
    pixel_size: tuple[float, float] | None = None
    """Micrometres down and across."""
    synthetic: bool = False
    patient: str | None = None
    day: date | None = None
    """Like `patient`, as the file's header has it."""
    issuer: str | None = None
    """The hospital that gave the patient her id."""

    @cached_property
    def digest(self) -> str:
        """Identifies the pixels, whatever the file's name, header or compression."""
        frames = np.ascontiguousarray(self.frames, self.frames.dtype.newbyteorder("<"))
        digest = hashlib.sha256(f"{frames.shape}{frames.dtype.str}".encode())
        digest.update(frames.data)
        return digest.hexdigest()

    @cached_property
    def prints(self) -> tuple[int, ...]:
        """One for each frame with any grain: which of its pixels are brighter than the next.

        A change of bit depth or of contrast leaves that as it was.
        """
        step, prints = max(min(self.frames.shape[1:]) // _PRINT_SIDE, 1), []
        for frame in self.frames:
            rises = frame[::step, 1::step] > frame[::step, :-1:step]
            if _FEWEST_RISES <= rises.sum() <= rises.size - _FEWEST_RISES:
                digest = hashlib.sha256(np.packbits(rises).tobytes()).digest()
                prints.append(int.from_bytes(digest[:7]))
        return tuple(prints)


class SizeLimitError(ValueError):
    """The scan is too large or too thin. Unlike one that is cut short, it is not worth a wait."""


def check_size(frames: int, rows: int, columns: int, pixel_bytes: int) -> None:
    """Refuse an oversized scan from its header, before memory is taken."""
    check_amount(frames, rows, columns, pixel_bytes)
    # A strip is scaled to the network's height however thin it is, so its length sets the work.
    short, long = sorted((rows, columns))
    if long <= min(MAX_SIDE, MAX_ASPECT_RATIO * short):
        return
    if rows <= MAX_SIDE and columns < min(frames, rows):  # its axes are probably in another order
        words = tr_noop("its shape is {shape}, but frames come first, then rows")
        raise SizeLimitError(tr(words, shape=(frames, rows, columns)))
    words = tr_noop(
        "its frames are {rows:,} × {columns:,} pixels, and the limit for a side is "
        "{limit:,} pixels or {ratio} times the other side, whichever is less"
    )
    raise SizeLimitError(
        tr(words, rows=rows, columns=columns, limit=MAX_SIDE, ratio=MAX_ASPECT_RATIO)
    )


def check_amount(frames: int, rows: int, columns: int, pixel_bytes: int) -> None:
    """The limits that hold for any block of pixels that is unpacked, whatever its shape."""
    if min(frames, rows, columns) < 1:
        raise ValueError(tr("it holds no pixels"))
    for count, limit, words in (
        (frames, MAX_FRAMES, tr_noop("it has {count:,} frames, and the limit is {limit:,}")),
        (
            rows * columns,
            MAX_FRAME_PIXELS,
            tr_noop("it has {count:,} pixels in a frame, and the limit is {limit:,}"),
        ),
        (
            frames * rows * columns * pixel_bytes,
            MAX_VOLUME_BYTES,
            tr_noop("it has {count:,} bytes of pixels, and the limit is {limit:,}"),
        ),
    ):
        if count > limit:
            raise SizeLimitError(tr(words, count=count, limit=limit))


def cut_short() -> ValueError:
    return ValueError(tr("it is cut short or damaged: some of its pixels are missing"))


def to_grey(samples: Pixels) -> Pixels:
    """Drop a last axis of grey or RGB samples, with or without alpha."""
    first = samples[..., 0]
    if samples.shape[-1] < 3 or all(np.array_equal(first, samples[..., c]) for c in (1, 2)):
        return first
    luminance: Pixels = samples[..., :3] @ _LUMINANCE
    return luminance
