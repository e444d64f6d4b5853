"""Fingerprints of a frame's speckle, which survive changes of contrast, size and compression.

No two acquisitions have the same speckle, even of the same tissue. So layers, columns and anything
smooth are filtered out, and the speckle that remains is projected onto a few random directions.
Studies and model files store the results: a change to what is computed here is a new format.
"""

import hashlib
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from octcadx.scans.volume import Pixels

Fingerprints = NDArray[np.int8]
"""(frames, LENGTH)."""

LENGTH = 256
SIGN_BYTES = LENGTH // 8
_BLOCKS, _BLOCK = 24, 4
_SIDE = _BLOCKS * _BLOCK
# With less than this, different frames would be alike by chance.
_MIN_SIDE, _MIN_CELLS = 24, 300
_ROUNDING = 1e-5
# Cosine similarity is 0 ± 0.06 for different frames, and about 0.3 for a rescan of the same tissue.
_MIN_COSINE, _MIN_SIGN_COSINE = 0.6, 0.46
_DIRECTIONS, _INDEXED, _QUERIED = 4096, 6, 32
_BATCH_SIZE = 2000


def fingerprints_of(frames: Pixels) -> Fingerprints:
    """A fingerprint for each frame that has enough speckle."""
    found = []
    for frame in frames if min(frames.shape[1:]) >= _MIN_SIDE else ():
        if (speckle := _speckle(frame)) is not None:
            bins, signs = _projection()
            sums = np.bincount(bins, signs * speckle, LENGTH)
            found.append(np.rint(127 * sums / np.abs(sums).max()))
    return np.array(found, np.int8).reshape(-1, LENGTH)


def from_bytes(stored: bytes) -> Fingerprints:
    return np.frombuffer(stored, np.int8).reshape(-1, LENGTH)


def same_frame(one: Fingerprints, others: Fingerprints) -> NDArray[np.bool_]:
    """Which of `others` show the frame that `one` is the fingerprint of."""
    return _unit(others) @ _unit(one) >= _MIN_COSINE


def search_keys(one: Fingerprints) -> tuple[list[int], list[int]]:
    """The keys to index a fingerprint under, and the keys to look up to find its copies.

    This is locality-sensitive hashing: a key is a pair of the random directions nearest to it,
    and a copy is likely to have two of the nearest few among its own nearest few dozen.
    """
    projections = _directions() @ one.astype(np.float32)  # whole numbers, so exact on any computer
    nearest = np.argpartition(-np.abs(projections), _QUERIED)[:_QUERIED]
    nearest = nearest[np.argsort(-np.abs(projections[nearest]))]
    signed = 2 * nearest + (projections[nearest] > 0)

    def pairs(count: int) -> list[int]:
        first, second = np.sort(signed[:count])[_pairs(count)]
        keys: list[int] = (first * 2 * _DIRECTIONS + second).tolist()
        return keys

    return pairs(_INDEXED), pairs(_QUERIED)


def signs_of(fingerprints: Fingerprints) -> list[bytes]:
    """32 bytes for each fingerprint: enough to recognise a frame, far too few to rebuild it."""
    return [row.tobytes() for row in np.packbits(fingerprints > 0, axis=1)]


def matches_signs(fingerprints: Fingerprints, signs: bytes) -> NDArray[np.bool_]:
    """Which of the fingerprints show a frame whose signs are among these."""
    packed = np.frombuffer(signs, np.uint8).reshape(-1, SIGN_BYTES)
    found = np.zeros(len(fingerprints), bool)
    for first in range(0, len(packed), _BATCH_SIZE):
        known = _unit(np.unpackbits(packed[first : first + _BATCH_SIZE], axis=1) - np.float32(0.5))
        for start in range(0, len(found), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            found[batch] |= (_unit(fingerprints[batch]) @ known.T).max(axis=1) >= _MIN_SIGN_COSINE
    return found


def _speckle(frame: Pixels) -> NDArray[np.float64] | None:
    picture = Image.fromarray(frame.astype(np.float32))
    small = np.asarray(picture.resize((_SIDE + 2,) * 2, Image.Resampling.BILINEAR), float)
    if not (np.isfinite(small).all() and np.ptp(small)):
        return None
    blocks = _BLOCKS, _BLOCK, _BLOCKS, _BLOCK
    detail = np.diff(np.diff(small, 2, axis=0), 2, axis=1).reshape(blocks)
    strength = np.sqrt((detail**2).mean(axis=(1, 3), keepdims=True))
    # An edge or burnt-in text must count for no more than speckle does.
    floor = max(np.quantile(strength, 0.75) / 2, _ROUNDING * np.abs(small).max())
    # Dark parts count for less, since a contrast window or JPEG flattens them first.
    level = small[1:-1, 1:-1].reshape(blocks).mean(axis=(1, 3), keepdims=True)
    rank = np.searchsorted(np.sort(level, axis=None), level, "right") / level.size
    speckle: NDArray[np.float64] = (detail / np.maximum(strength, floor) * rank).ravel()
    power = speckle**2
    return speckle if power.sum() > 1 and power.sum() ** 2 > _MIN_CELLS * (power @ power) else None


def _unit(vectors: NDArray[Any]) -> NDArray[np.float32]:
    floats = vectors.astype(np.float32)
    return np.asarray(floats / np.linalg.norm(floats, axis=-1, keepdims=True))


def _random_bytes(purpose: str, count: int) -> NDArray[np.uint8]:
    """They come from a hash, because numpy's generators may change in a later version."""
    return np.frombuffer(hashlib.shake_256(purpose.encode()).digest(count), np.uint8)


def _random_signs(purpose: str, count: int) -> NDArray[np.float32]:
    return np.unpackbits(_random_bytes(purpose, count // 8)).astype(np.float32) * 2 - 1


@cache
def _projection() -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    return _random_bytes("bins", _SIDE**2), _random_signs("signs", _SIDE**2)


@cache
def _directions() -> NDArray[np.float32]:
    return _random_signs("directions", _DIRECTIONS * LENGTH).reshape(-1, LENGTH)


@cache
def _pairs(count: int) -> NDArray[np.intp]:
    return np.array(np.triu_indices(count, 1))
