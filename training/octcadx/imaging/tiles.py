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
    """One input of a network: a window, or a frame's whole strip."""

    pixels: Planes
    """(channels, rows, columns)"""
    spans: NDArray[np.float32]
    """(windows, 2): each window's left and right edge, as fractions of the tile's width."""
    windows: Sequence[PatchWindow]


def cut_tiles(frame: Pixels, windows: Sequence[PatchWindow], spec: InputSpec) -> list[Tile]:
    """The tiles that hold these windows, which must lie in one strip."""
    return list(iter_tiles(frame, windows, spec))


def iter_tiles(frame: Pixels, windows: Sequence[PatchWindow], spec: InputSpec) -> Iterator[Tile]:
    """Yield the tiles one at a time: at a small stride they are far larger than their frame."""
    planes = _planes(frame, spec)
    if spec.crop_first:
        yield from (_tile(planes, [one], one.left, one.width, spec) for one in windows)
    else:
        yield _tile(planes, windows, 0, frame.shape[1], spec)


def whole_frame(frame: Pixels, window: PatchWindow, spec: InputSpec) -> Planes:
    """(channels, rows, columns): all of a frame, at the scale of one of its windows."""
    return _scale(_planes(frame, spec), whole_frame_shape(frame.shape, window, spec), spec)


def whole_frame_shape(
    shape: Sequence[int], window: PatchWindow, spec: InputSpec
) -> tuple[int, int]:
    if spec.crop_first:
        return _shape(1, 1, spec)
    return _shape(shape[0] / window.height, shape[1] / window.width, spec)


def stack_frames(frames: Pixels, window: PatchWindow, spec: InputSpec) -> Planes:
    """(channels, frames, rows, columns). Past STACK_FRAMES, neighbours are averaged."""
    groups = np.array_split(frames, min(len(frames), STACK_FRAMES))
    means = [np.mean([whole_frame(frame, window, spec) for frame in g], axis=0) for g in groups]
    return np.stack(means, axis=1)


def frame_slabs(frames: int) -> list[range]:
    """Split a volume's frames into even runs that are short enough for a 3D network."""
    count = -(-frames // STACK_FRAMES)
    return [range(frames * n // count, frames * (n + 1) // count) for n in range(count)]


def _planes(frame: Pixels, spec: InputSpec) -> list[Pixels]:
    if spec.kind == "grey":
        return [frame]
    from octcadx.imaging.texture import lbp  # numba is slow to import

    return [lbp(frame) if channel == "lbp" else frame for channel in spec.channels]


def _tile(
    planes: list[Pixels], windows: Sequence[PatchWindow], left: int, width: int, spec: InputSpec
) -> Tile:
    first = windows[0]
    regions = [plane[first.top : first.top + first.height, left : left + width] for plane in planes]
    pixels = _scale(regions, _shape(1, width / first.width, spec), spec)
    edges = np.array([(window.left, window.left + window.width) for window in windows])
    return Tile(pixels, ((edges - left) / width).astype(np.float32), windows)


def _shape(high: float, wide: float, spec: InputSpec) -> tuple[int, int]:
    """The rows and columns, after scaling, of a region that is so many windows high and wide."""
    rows, columns = (
        _FEATURE_STRIDE * max(round(spec.size * windows * zoom / _FEATURE_STRIDE), 1)
        for windows, zoom in zip((high, wide), spec.zoom, strict=True)
    )
    return rows, columns


def _scale(regions: list[Pixels], shape: tuple[int, int], spec: InputSpec) -> Planes:
    channels = []
    for name, region in zip(spec.channels, regions, strict=True):
        picture = Image.fromarray(region.astype(np.float32))
        scaled = np.asarray(picture.resize(shape[::-1], Image.Resampling.BILINEAR))
        if name == "grey" and spec.scaling == "z-score":
            origin, unit = float(scaled.mean()), float(scaled.std())
        else:
            origin, unit = float(region.min()), float(region.max()) - float(region.min())
        channels.append((scaled - origin) / (unit or 1))
    return np.stack(channels)
