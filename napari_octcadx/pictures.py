"""The arrays that the layers draw."""

import math

import numpy as np
from numpy.typing import NDArray

import octcadx
from octcadx.imaging.grid import Grid
from octcadx.scans.volume import Pixels

_CAM_PIXELS = 160


def texture(frames: Pixels) -> NDArray[np.uint8]:
    """LBP codes on a logarithmic curve: half of them lie in the lowest 1% of their range."""
    shown = np.empty(frames.shape, np.uint8)
    for frame, out in zip(frames, shown, strict=True):
        out[:] = np.log2(octcadx.lbp(frame).astype(np.float32) + 1) * (255 / 32)
    return shown


def cam_shape(rows: int, columns: int) -> tuple[int, int]:
    """The CAM is smooth, so it is drawn small and stretched by the graphics card."""
    step = math.ceil(max(rows, columns) / _CAM_PIXELS)
    return math.ceil(rows / step), math.ceil(columns / step)


def grid_lines(grid: Grid, frame: int, patch: int) -> tuple[NDArray[np.float64], list[bool]]:
    """(start, direction) of each line, and whether it outlines the selected window.

    Windows overlap too much to outline them all, so each is a tick at its centre.
    """
    _, top, left, height, width = grid.window(frame, patch)
    ticks = [((top, start + width / 2), (height / 20, 0)) for start in grid.lefts]
    strip = [((row, 0), (0, grid.columns)) for row in (top, top + height)]
    outline = [((row, left), (0, width)) for row in (top, top + height)]
    outline += [((top, column), (height, 0)) for column in (left, left + width)]
    lines = np.array(ticks + strip + outline, float)
    lines[:, 0] -= 0.5  # napari's whole numbers are pixel centres
    return lines, [False] * (len(lines) - len(outline)) + [True] * len(outline)


def label_place(grid: Grid, frame: int, patch: int) -> tuple[float, float]:
    """At the foot of the window, where there is seldom tissue to hide."""
    _, top, left, height, width = grid.window(frame, patch)
    return top + height * 0.9, left + width / 2
