"""Rotation-invariant local binary patterns, exact up to 32 points."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

# A difference below this share of the image's largest value is rounding error: a tie.
_TIE = 2.0**-44
_PIXELS_WORTH_A_THREAD = 50_000
_CORES = os.cpu_count() or 1
_POOL = ThreadPoolExecutor(_CORES, "lbp")


def lbp(image: ArrayLike, points: int = 32, radius: float = 4) -> NDArray[np.uint32]:
    """The LBP code of each pixel of a frame, or of a stack of frames."""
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
    bands = max(1, min(_CORES, pixels.size // _PIXELS_WORTH_A_THREAD))
    edges = [len(pixels) * band // bands for band in range(bands + 1)]

    # Plain threads, since numba's own pool is not safe beside torch or from several callers.
    def code_band(band: int) -> None:
        _code_rows(pixels, corners, weights, largest * _TIE, edges[band], edges[band + 1], codes)

    others = [_POOL.submit(code_band, band) for band in range(1, bands)]
    code_band(0)
    for other in others:
        other.result()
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


@numba.njit(nogil=True, cache=True, fastmath={"contract"})
def _code_rows(
    pixels: NDArray[np.float64],
    corners: NDArray[np.int64],
    weights: NDArray[np.float64],
    tie: float,
    start: int,
    stop: int,
    codes: NDArray[np.uint32],
) -> None:
    rows, columns = pixels.shape
    points = len(corners)
    reach = np.abs(corners).max() + 1
    # Only the rows that the circle touches are kept, edge-padded, in a ring that stays in cache.
    depth = 2 * reach + 1
    ring = np.empty((depth, columns + 2 * reach))
    words = np.empty(columns, np.uint32)
    highest = np.uint32(1 << (points - 1))

    for newest in range(start - reach, stop + reach):
        source, padded = pixels[min(max(newest, 0), rows - 1)], ring[newest % depth]
        inner = padded[reach:]
        for x in range(columns):
            inner[x] = source[x]
        padded[:reach] = source[0]
        padded[reach + columns :] = source[-1]
        y = newest - reach
        if y < start:
            continue

        centre = ring[y % depth, reach:]
        words[:] = 0
        for p in range(points):
            upper = ring[(y + corners[p, 0]) % depth, reach + corners[p, 1] :]
            lower = ring[(y + corners[p, 0] + 1) % depth, reach + corners[p, 1] :]
            a, b, c, d = weights[p]
            bit = np.uint32(1 << p)
            for x in range(columns):
                # The weights sum to 1, so this is the interpolated difference from the centre.
                difference = (
                    a * upper[x] - centre[x] + b * upper[x + 1] + c * lower[x] + d * lower[x + 1]
                )
                words[x] |= bit if difference >= -tie else np.uint32(0)

        smallest = codes[y]
        for x in range(columns):
            smallest[x] = words[x]
        # One place at a time and cast at each step, which keeps numba in 32-bit lanes.
        for _ in range(1, points):
            for x in range(columns):
                turned = np.uint32(words[x] >> 1) | (highest if words[x] & 1 else np.uint32(0))
                words[x] = turned
                smallest[x] = min(smallest[x], words[x])
