"""Smooth random fields that drift from frame to frame, and the grid that anatomy is drawn on."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .plan import COLUMNS

Floats = NDArray[np.floating[Any]]  # Always float32, which numpy's stubs lose track of.
ByteImage = NDArray[np.uint8]
BoolArray = NDArray[np.bool_]

# Anatomy is drawn flat, by depth under the surface, and at half resolution: speckle hides that.
STEP = 2
DEEPEST = 600
DEPTH: Floats = np.arange(0, DEEPEST, STEP, dtype=np.float32)[:, None]
ACROSS: Floats = np.arange(0, COLUMNS, STEP, dtype=np.float32)

_TURN_PER_FRAME = 0.23  # Radians: neighbouring frames correlate at 0.97.


class RandomField:
    """Gaussian noise of SD 1, blurred over `across` and `down` pixels.

    If `down` is None, the field is a single row.
    """

    def __init__(self, rng: np.random.Generator, across: float, down: float | None = None) -> None:
        rows = 1 if down is None else len(DEPTH)
        # Wider than the frame, or the left edge would continue the right one.
        columns = 720
        down_waves = 2 * np.pi * fft.fftfreq(rows, STEP)[:, None] * (down or 0.0)
        across_waves = 2 * np.pi * fft.rfftfreq(columns, STEP) * across
        across_waves = across_waves[across_waves < 3.5]  # The blur leaves nothing of the rest.
        blur = np.exp(-0.5 * down_waves**2) * np.exp(-0.5 * across_waves**2)
        noise = rng.standard_normal((2, 2, *blur.shape))
        spectra = ((noise[0] + 1j * noise[1]) * blur).astype(np.complex64)
        pair = fft.irfft(fft.ifft(spectra, axis=1), columns)[:, :, : len(ACROSS)]
        pair = pair - pair.mean(axis=(1, 2), keepdims=True)
        self._pair: Floats = pair / pair.std(axis=(1, 2), keepdims=True)

    def at(self, frame: int) -> Floats:
        """Return a frame's field. Rotating between two independent fields keeps the SD at 1."""
        angle = _TURN_PER_FRAME * frame
        mixed: Floats = math.cos(angle) * self._pair[0] + math.sin(angle) * self._pair[1]
        return mixed


def ramp(values: Floats, start: float, end: float) -> Floats:
    """Return a smoothstep that is 0 at `start` and 1 at `end`."""
    fraction = np.clip((values - start) * (1 / (end - start)), 0, 1)
    curve: Floats = fraction * fraction * (3 - 2 * fraction)
    return curve


def bump(values: Floats, width: float) -> Floats:
    """Return a smooth peak that is 1 at 0, and 0 beyond `width` on either side."""
    hill: Floats = np.square(np.maximum(1 - np.square(values * (1 / width)), 0))
    return hill


def blend(first: Floats | float, second: Floats | float, fraction: Floats) -> Floats:
    """Interpolate from `first`, where `fraction` is 0, to `second`, where it is 1."""
    return np.asarray(first + (second - first) * fraction, dtype=np.float32)


def widen(profile: Floats) -> Floats:
    """Resample a value for each column of the grid to one for each column of the frame."""
    return np.interp(np.arange(COLUMNS), ACROSS, profile.ravel()).astype(np.float32)
