"""A scan in memory, and the size limits and grey conversion that all readers share."""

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
_HASH_SIDE, _MIN_RISES = 128, 100
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, eq=False)
class Volume:
    """A scan's pixels, with what its file says about them."""

    frames: Pixels
    """Grey levels of shape (frames, rows, columns). A larger value is brighter."""
    pixel_size: tuple[float, float] | None = None
    """A pixel's height and width in micrometres, if the file gives them."""
    synthetic: bool = False
    """Whether the simulator made the scan."""
    patient: str | None = None
    """The patient ID in the file's header."""
    day: date | None = None
    """The date of the exam in the file's header."""
    issuer: str | None = None
    """The hospital that issued the patient ID."""

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the pixels, whatever the file's name, header or compression."""
        frames = np.ascontiguousarray(self.frames, self.frames.dtype.newbyteorder("<"))
        digest = hashlib.sha256(f"{frames.shape}{frames.dtype.str}".encode())
        digest.update(frames.data)
        return digest.hexdigest()

    @cached_property
    def frame_hashes(self) -> tuple[int, ...]:
        """A hash for each frame with any speckle, of which pixels are brighter than the next.

        A change of bit depth or of contrast does not change the hash.
        """
        step, hashes = max(min(self.frames.shape[1:]) // _HASH_SIDE, 1), []
        for frame in self.frames:
            rises = frame[::step, 1::step] > frame[::step, :-1:step]
            if _MIN_RISES <= rises.sum() <= rises.size - _MIN_RISES:
                digest = hashlib.sha256(np.packbits(rises).tobytes()).digest()
                hashes.append(int.from_bytes(digest[:7]))
        return tuple(hashes)


class SizeLimitError(ValueError):
    """The scan is too large or too thin. Unlike a truncated file, waiting will not fix it."""


def check_size(frames: int, rows: int, columns: int, pixel_bytes: int) -> None:
    """Refuse an oversized scan from its header, before its pixels are loaded."""
    check_pixel_count(frames, rows, columns, pixel_bytes)
    # A strip is scaled to the network's height however thin it is, so its length sets the work.
    short, long = sorted((rows, columns))
    if long <= min(MAX_SIDE, MAX_ASPECT_RATIO * short):
        return
    if rows <= MAX_SIDE and columns < min(frames, rows):  # its axes are probably in another order
        message = tr_noop(
            "its shape is {shape}, but the axes must be in the order frames, rows, columns"
        )
        raise SizeLimitError(tr(message, shape=(frames, rows, columns)))
    message = tr_noop(
        "its frames ({rows:,} × {columns:,} pixels) are too large or too narrow; the limit "
        "for each side is {limit:,} pixels, and at most {ratio} times the other side"
    )
    raise SizeLimitError(
        tr(message, rows=rows, columns=columns, limit=MAX_SIDE, ratio=MAX_ASPECT_RATIO)
    )


def check_pixel_count(frames: int, rows: int, columns: int, pixel_bytes: int) -> None:
    """Check the limits that hold for any block of decoded pixels, whatever its shape."""
    if min(frames, rows, columns) < 1:
        raise ValueError(tr("it holds no pixels"))
    for count, limit, message in (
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
            raise SizeLimitError(tr(message, count=count, limit=limit))


def truncation_error() -> ValueError:
    return ValueError(tr("the file is incomplete or damaged: some of its pixels are missing"))


def to_grey(samples: Pixels) -> Pixels:
    """Reduce a last axis of grey or RGB samples, with or without alpha, to one grey level."""
    first = samples[..., 0]
    if samples.shape[-1] < 3 or all(np.array_equal(first, samples[..., c]) for c in (1, 2)):
        return first
    luminance: Pixels = samples[..., :3] @ _LUMINANCE
    return luminance
