"""What the network sees: a region of a frame, scaled, with the windows that lie in it.

Training and scoring both cut their input here, so that they cannot differ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from octcadx.imaging.grid import Window
from octcadx.scans.volume import Pixels

FEATURE_STRIDE = 32


class Tile(NamedTuple):
    pixels: NDArray[np.float32]
    """(rows, columns) z-scores."""
    spans: NDArray[np.float32]
    """(windows, 2): each window's left and right edge, as shares of the tile's width."""
    windows: Sequence[Window]


def cut_tiles(frame: Pixels, windows: Sequence[Window], size: int, crop_first: bool) -> list[Tile]:
    """Tiles for windows of one strip, each window scaled to `size` × `size`."""
    if crop_first:
        return [_tile(frame, [window], window.left, window.width, size) for window in windows]
    return [_tile(frame, windows, 0, frame.shape[1], size)]


def _tile(frame: Pixels, windows: Sequence[Window], left: int, width: int, size: int) -> Tile:
    first = windows[0]
    region = frame[first.top : first.top + first.height, left : left + width].astype(np.float32)
    columns = FEATURE_STRIDE * round(size * width / first.width / FEATURE_STRIDE)
    scaled = np.asarray(Image.fromarray(region).resize((columns, size), Image.Resampling.BILINEAR))
    pixels = (scaled - scaled.mean()) / (scaled.std() or 1)
    edges = np.array([(window.left, window.left + window.width) for window in windows])
    return Tile(pixels, ((edges - left) / width).astype(np.float32), windows)
