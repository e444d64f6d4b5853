"""The arrays that the layers draw."""

import numpy as np
from numpy.typing import NDArray

import octcadx
from napari_octcadx.controls import palette
from octcadx.imaging.grid import PatchGrid
from octcadx.scans.volume import Pixels


def texture(frames: Pixels) -> NDArray[np.uint8]:
    """LBP codes on a logarithmic curve: half of them lie in the lowest 1% of their range."""
    codes = np.empty(frames.shape, np.uint8)
    for frame, out in zip(frames, codes, strict=True):
        out[:] = np.log2(octcadx.lbp(frame).astype(np.float32) + 1) * (255 / 32)
    return codes


def grid_lines(grid: PatchGrid, patch: int) -> NDArray[np.float64]:
    """The grid of every frame, as vectors of shape (lines, start and direction, 3).

    Patches overlap too much to outline them all, so each is a tick at its centre. The last four
    lines of each frame outline `patch`.
    """
    left, height, width = grid.lefts[patch], grid.height, grid.width
    ticks = [((0, 0, start + width / 2), (0, height / 20, 0)) for start in grid.lefts]
    strip = [((0, row, 0), (0, 0, grid.columns)) for row in (0, height)]
    outline = [((0, row, left), (0, 0, width)) for row in (0, height)]
    outline += [((0, 0, column), (0, height, 0)) for column in (left, left + width)]
    lines = np.tile(np.array(ticks + strip + outline, float), (len(grid.tops), 1, 1, 1))
    # napari's whole numbers are pixel centres.
    lines[:, :, 0] += [[(frame, top - 0.5, -0.5)] for frame, top in enumerate(grid.tops)]
    return lines.reshape(-1, 2, 3)


def grid_colours(grid: PatchGrid) -> list[str]:
    return ([palette.GRID] * (len(grid.lefts) + 2) + [palette.SELECTED] * 4) * len(grid.tops)


def label_positions(grid: PatchGrid) -> NDArray[np.float64]:
    """A point for each patch, near its bottom edge, where there is seldom tissue to hide."""
    windows = (grid.window(*cell) for cell in np.ndindex(grid.shape))
    return np.array(
        [(f, top + 0.9 * rows, left + width / 2) for f, top, left, rows, width in windows]
    )
