"""Rotation-invariant local binary patterns, exact up to 32 points."""

import math
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from octcadx.imaging.threads import CORES, parallel_map

# A difference below this fraction of the image's largest value is rounding error: a tie.
_TIE = 2.0**-44
_PIXELS_WORTH_A_THREAD = 50_000
# A bound on single precision's error for 8-bit pixels, as a fraction of the centre's level.
_NEAR_TIE = 2.0**-20
_MAX_NEAR_TIES = 16
"""With more near ties than this in a row, it is quicker to compare the whole row again."""


def lbp(image: ArrayLike, points: int = 32, radius: float = 4) -> NDArray[np.uint32]:
    """Compute the rotation-invariant local binary pattern of each pixel.

    `image` is a grey frame or a stack of frames, and the codes have the same shape. Each pixel is
    compared with `points` (1 to 32) interpolated points on a circle of `radius` pixels, and a tie
    counts as 1. The code is the smallest rotation of those bits. Edge pixels are repeated outwards.
    """
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.dtype.kind not in "buif":
        raise ValueError(f"lbp needs a grey frame or stack, not {pixels.dtype} {pixels.shape}")
    if not 1 <= points <= 32 or not 0 < radius <= 100:
        raise ValueError("lbp needs 1 to 32 points, and a radius above 0 and at most 100")
    if pixels.ndim == 3:
        return np.stack([lbp(frame, points, radius) for frame in pixels])

    pixels = np.ascontiguousarray(pixels, None if pixels.dtype == np.uint8 else np.float64)
    largest = max(float(pixels.max()), -float(pixels.min()))
    if not math.isfinite(largest):
        raise ValueError("lbp cannot compare NaN or infinite pixels")
    corners, weights = _circle(points, radius)
    codes = np.empty(pixels.shape, np.uint32)
    bands = max(1, min(CORES, pixels.size // _PIXELS_WORTH_A_THREAD))
    edges = [len(pixels) * band // bands for band in range(bands + 1)]

    def code_band(band: int) -> None:
        _code_rows(pixels, corners, weights, largest * _TIE, edges[band], edges[band + 1], codes)

    parallel_map(code_band, range(bands))
    return codes


def _circle(points: int, radius: float) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each point's upper left pixel, and the bilinear weights of its four pixels."""
    angles = 2 * np.pi * np.arange(points) / points
    offsets = radius * np.stack([-np.sin(angles), np.cos(angles)], axis=1)
    offsets = np.where(np.abs(offsets - offsets.round()) < 1e-12, offsets.round(), offsets)
    corners = np.floor(offsets)
    down, right = (offsets - corners).T
    weights = [(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right]
    return corners.astype(np.int64), np.stack(weights, axis=1)


@numba.njit(nogil=True, cache=True)
def _code_rows(
    pixels: NDArray[Any],
    corners: NDArray[np.int64],
    weights: NDArray[np.float64],
    tie: float,
    start: int,
    stop: int,
    codes: NDArray[np.uint32],
) -> None:
    """8-bit pixels are compared in single precision, and again in double near a tie."""
    rows, columns = pixels.shape
    reach = np.abs(corners).max() + 1
    # Only the rows that the circle touches are kept, edge-padded, in a ring that stays in cache.
    depth = 2 * reach + 1
    exact = np.empty((depth, columns + 2 * reach))
    rough, rough_weights = np.empty(exact.shape, np.float32), weights.astype(np.float32)
    words, near_ties = np.empty(columns, np.uint32), np.empty(columns, np.uint32)
    quick = pixels.itemsize == 1

    for newest in range(start - reach, stop + reach):
        source = pixels[min(max(newest, 0), rows - 1)]
        _pad(source, reach, exact[newest % depth])
        _pad(source, reach, rough[newest % depth])
        y, count = newest - reach, _MAX_NEAR_TIES + 1
        if y < start:
            continue
        if quick or (pixels.itemsize == 1 and y % _MAX_NEAR_TIES == 0):
            _compare(rough, y, corners, rough_weights, np.float32(0), 0, words, near_ties)
            count = int(np.count_nonzero(near_ties))
        quick = (
            count <= _MAX_NEAR_TIES
        )  # a flat region is all ties, and its next row probably is too
        if not quick:
            _compare(exact, y, corners, weights, tie, 0, words, None)
        elif count:
            for x in np.flatnonzero(near_ties):
                _compare(exact, y, corners, weights, tie, int(x), words[x : x + 1], None)
        _smallest_rotations(words, len(corners), codes[y])


@numba.njit(inline="always")
def _pad(source: NDArray[Any], reach: int, padded: NDArray[Any]) -> None:
    inner = padded[reach:]
    for x in range(len(source)):
        inner[x] = source[x]
    padded[:reach] = source[0]
    padded[reach + len(source) :] = source[-1]


@numba.njit(fastmath={"contract"})
def _compare(
    ring: NDArray[Any],
    y: int,
    corners: NDArray[np.int64],
    weights: NDArray[Any],
    tie: Any,
    left: int,
    words: NDArray[np.uint32],
    near_ties: NDArray[np.uint32] | None,
) -> None:
    """The bits of a row's pixels from `left` on, and which of them came too near a tie."""
    depth, wide = ring.shape
    flat, first = ring.reshape(-1), depth // 2 + left
    words[:] = 0
    if near_ties is not None:
        near_ties[:] = 0
    # Unsigned, or numba would test each index for a negative one and not vectorise.
    centre, one, none = np.uint64(y % depth * wide + first), np.uint64(1), np.uint32(0)
    for p in range(len(corners)):
        upper = np.uint64((y + corners[p, 0]) % depth * wide + first + corners[p, 1])
        lower = np.uint64((y + corners[p, 0] + 1) % depth * wide + first + corners[p, 1])
        a, b, c, d = weights[p, 0], weights[p, 1], weights[p, 2], weights[p, 3]
        bit = np.uint32(1 << p)
        if a == 1:  # the point is a pixel
            for x in range(np.uint64(len(words))):
                words[x] |= bit if flat[upper + x] - flat[centre + x] >= -tie else none
            continue
        for x in range(np.uint64(len(words))):
            # The weights sum to 1, so this is the interpolated difference from the centre.
            level = flat[centre + x]
            difference = a * flat[upper + x] - level + b * flat[upper + x + one]
            difference = difference + c * flat[lower + x] + d * flat[lower + x + one]
            words[x] |= bit if difference >= -tie else none
            if near_ties is not None:
                near_ties[x] |= bit if abs(difference) < level * np.float32(_NEAR_TIE) else none


@numba.njit(inline="always")
def _smallest_rotations(words: NDArray[np.uint32], points: int, codes: NDArray[np.uint32]) -> None:
    highest = np.uint32(1 << (points - 1))
    # Always 31 rotations, cast at each step, so that they stay in registers and in 32-bit lanes.
    if points == 32:
        for x in range(len(words)):
            word = smallest = words[x]
            for shift in range(1, 32):
                smallest = min(
                    smallest, np.uint32(np.uint32(word >> shift) | np.uint32(word << (32 - shift)))
                )
            codes[x] = smallest
        return
    for x in range(len(words)):
        word = smallest = words[x]
        for _ in range(31):
            word = np.uint32(np.uint32(word >> 1) | (highest if word & 1 else np.uint32(0)))
            smallest = min(smallest, word)
        codes[x] = smallest
