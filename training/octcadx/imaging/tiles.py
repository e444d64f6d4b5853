"""What the network sees: a region of a frame, scaled, with the windows that lie in it.

Training and scoring both cut their input here, so that they cannot differ.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from octcadx.imaging.grid import PatchWindow
from octcadx.imaging.inputs import InputSpec
from octcadx.scans.volume import Pixels

Planes = NDArray[np.float32]

_FEATURE_STRIDE = 32
STACK_FRAMES = 32
"""The most frames that a 3D network sees at once."""


class Tile(NamedTuple):
    pixels: Planes
    """(channels, rows, columns)"""
    spans: NDArray[np.float32]
    """(windows, 2): each window's left and right edge, as shares of the tile's width."""
    windows: Sequence[PatchWindow]


def cut_tiles(frame: Pixels, windows: Sequence[PatchWindow], form: InputSpec) -> list[Tile]:
    """Tiles for windows of one strip."""
    return list(iter_tiles(frame, windows, form))


def iter_tiles(frame: Pixels, windows: Sequence[PatchWindow], form: InputSpec) -> Iterator[Tile]:
    """One at a time, since at a small stride a frame's tiles are far larger than the frame."""
    planes = _planes(frame, form)
    if form.crop_first:
        yield from (_tile(planes, [one], one.left, one.width, form) for one in windows)
    else:
        yield _tile(planes, windows, 0, frame.shape[1], form)


def whole_frame(frame: Pixels, window: PatchWindow, form: InputSpec) -> Planes:
    """(channels, rows, columns): all of a frame, at the scale of one of its windows."""
    return _scale(_planes(frame, form), whole_frame_shape(frame.shape, window, form), form)


def whole_frame_shape(
    shape: Sequence[int], window: PatchWindow, form: InputSpec
) -> tuple[int, int]:
    if form.crop_first:
        return form.size, form.size
    return _side(shape[0] / window.height, form), _side(shape[1] / window.width, form)


def stack(frames: Pixels, window: PatchWindow, form: InputSpec) -> Planes:
    """(channels, frames, rows, columns). Past STACK_FRAMES, neighbours are averaged."""
    groups = np.array_split(frames, min(len(frames), STACK_FRAMES))
    means = [np.mean([whole_frame(frame, window, form) for frame in g], axis=0) for g in groups]
    return np.stack(means, axis=1)


def slabs(frames: int) -> list[range]:
    """A volume's frames, in even runs that a 3D network can take."""
    count = -(-frames // STACK_FRAMES)
    return [range(frames * n // count, frames * (n + 1) // count) for n in range(count)]


def _planes(frame: Pixels, form: InputSpec) -> list[Pixels]:
    if form.kind == "grey":
        return [frame]
    from octcadx.imaging.texture import lbp  # numba is slow to import

    return [lbp(frame) if channel == "lbp" else frame for channel in form.channels]


def _tile(
    planes: list[Pixels], windows: Sequence[PatchWindow], left: int, width: int, form: InputSpec
) -> Tile:
    first = windows[0]
    regions = [plane[first.top : first.top + first.height, left : left + width] for plane in planes]
    pixels = _scale(regions, (form.size, _side(width / first.width, form)), form)
    edges = np.array([(window.left, window.left + window.width) for window in windows])
    return Tile(pixels, ((edges - left) / width).astype(np.float32), windows)


def _side(windows: float, form: InputSpec) -> int:
    return _FEATURE_STRIDE * round(form.size * windows / _FEATURE_STRIDE)


def _scale(regions: list[Pixels], shape: tuple[int, int], form: InputSpec) -> Planes:
    channels = []
    for name, region in zip(form.channels, regions, strict=True):
        picture = Image.fromarray(region.astype(np.float32))
        scaled = np.asarray(picture.resize(shape[::-1], Image.Resampling.BILINEAR))
        if name == "grey" and form.scaling == "z-score":
            origin, unit = float(scaled.mean()), float(scaled.std())
        else:
            origin, unit = float(region.min()), float(region.max()) - float(region.min())
        channels.append((scaled - origin) / (unit or 1))
    return np.stack(channels)
