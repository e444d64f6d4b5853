"""The numba kernels of Winograd's convolution, between images and transformed 6 × 6 tiles.

Images are (images, rows, columns, channels), and tiles (36, tiles, channels). Tiles lie 4 apart.
"""

import numba
import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
_kernel = numba.njit(nogil=True, cache=True, fastmath={"contract"})


@numba.njit(inline="always", fastmath={"contract"})
def _mix(
    target: Float32Array,
    offset: int,
    adding: bool,
    source: Float32Array,
    starts: NDArray[np.int64],
    shift: int,
    weights: Float32Array,
    length: int,
) -> None:
    """Write or add a weighted sum of six runs of `source` to `target`."""
    # Unsigned, or numba would test each index for a negative one and not vectorise.
    at = np.uint64(offset)
    a, b, c = (
        np.uint64(starts[0] + shift),
        np.uint64(starts[1] + shift),
        np.uint64(starts[2] + shift),
    )
    d, e, f = (
        np.uint64(starts[3] + shift),
        np.uint64(starts[4] + shift),
        np.uint64(starts[5] + shift),
    )
    p, q, r, s, t, u = weights[0], weights[1], weights[2], weights[3], weights[4], weights[5]
    for x in range(np.uint64(length)):
        total = p * source[a + x] + q * source[b + x] + r * source[c + x]
        total = total + s * source[d + x] + t * source[e + x] + u * source[f + x]
        target[at + x] = target[at + x] + total if adding else total


@_kernel
def gather(images: Float32Array, matrix: Float32Array, margin: int, tiles: Float32Array) -> None:
    """Each tile is `matrix @ pixels @ matrix.T`. Its pixels start `margin` up and to the left."""
    count, rows, columns, channels = images.shape
    down, across = (rows + 3) // 4, (columns + 3) // 4
    line, wide, plane = columns * channels, (4 * across + 2) * channels, tiles[0].size
    source, target, band = images.reshape(-1), tiles.reshape(-1), np.zeros(wide, np.float32)
    starts, weights, beside = (
        np.empty(6, np.int64),
        np.empty(6, np.float32),
        np.arange(6) * channels,
    )
    for strip in range(count * down):
        image, top = strip // down, 4 * (strip % down) - margin
        for i in range(6):
            for j in range(6):
                starts[j] = (image * rows + min(max(top + j, 0), rows - 1)) * line
                weights[j] = matrix[i, j] if 0 <= top + j < rows else 0
            _mix(band, margin * channels, False, source, starts, 0, weights, line)
            for k in range(6):
                first, row = (6 * i + k) * plane + strip * across * channels, matrix[k]
                for x in range(0, across * channels, channels):
                    _mix(target, first + x, False, band, beside, 4 * x, row, channels)


@_kernel
def scatter(tiles: Float32Array, matrix: Float32Array, margin: int, images: Float32Array) -> None:
    """Add each `matrix.T @ tile @ matrix` to its pixels."""
    count, rows, columns, channels = images.shape
    down, across, side = (rows + 3) // 4, (columns + 3) // 4, 4 + 2 * margin
    line, wide, plane = columns * channels, (4 * across + 2) * channels, tiles[0].size
    source, target, bands = tiles.reshape(-1), images.reshape(-1), np.empty(6 * wide, np.float32)
    transposed, planes, below = matrix.T.copy(), np.arange(6) * plane, np.arange(6) * wide
    for strip in range(count * down):
        image, top = strip // down, 4 * (strip % down) - margin
        bands[:] = 0
        for i in range(6):
            first = 6 * i * plane + strip * across * channels
            for j in range(side):
                offset, row = i * wide + j * channels, transposed[j]
                for x in range(0, across * channels, channels):
                    _mix(bands, offset + 4 * x, True, source, planes, first + x, row, channels)
        for j in range(max(-top, 0), min(side, rows - top)):
            offset = (image * rows + top + j) * line
            _mix(target, offset, True, bands, below, margin * channels, transposed[j], line)
