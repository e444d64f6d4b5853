"""Speckle and detector noise, which turn mean grey levels into the pixels of a frame."""

import math

import numpy as np

from .fields import ByteImage, Floats

# Clipped at 0, noise of this level and spread gives 14 ± 17 with a third of the pixels at 0.
NOISE_FLOOR = 11
_BACKGROUND_SD, _TISSUE_SD = 22.2, 39.0
_FULL_SPECKLE_LEVEL = 85

# The side taps of the point spread function, which is wider across than down.
_ACROSS_TAP, _DOWN_TAP = 0.58, 0.24

# The amplitude of speckle has Rayleigh's distribution; these hold for a mean intensity of 1.
_AMPLITUDE_MEAN, _AMPLITUDE_SD = math.sqrt(math.pi / 4), math.sqrt(1 - math.pi / 4)
_BYTE_VARIANCE = (256**2 - 1) / 12
_MEAN_INTENSITY = 2 * _BYTE_VARIANCE * (1 + 2 * _ACROSS_TAP**2) * (1 + 2 * _DOWN_TAP**2)

_BLOCK_ROWS = 64  # Small enough for the temporaries to stay in the cache.


def add_speckle(rng: np.random.Generator, levels: ByteImage) -> ByteImage:
    """Add speckle, modelled as the amplitude of random phasors that the optics blur together."""
    rows, columns = levels.shape
    count = 2 * (rows + 2) * (columns + 2)
    # Raw bytes cost a tenth of normal deviates, and the blur makes them nearly normal.
    raw = rng.bit_generator.random_raw(count // 8 + 1).view(np.int8)
    phasors = raw[:count].reshape(2, rows + 2, columns + 2)
    frame = np.empty((rows, columns), np.uint8)
    for top in range(0, rows, _BLOCK_ROWS):
        level = levels[top : top + _BLOCK_ROWS].astype(np.float32)
        spread = np.minimum(level, _FULL_SPECKLE_LEVEL)
        spread -= NOISE_FLOOR
        spread *= (_TISSUE_SD - _BACKGROUND_SD) / (_FULL_SPECKLE_LEVEL - NOISE_FLOOR)
        spread += _BACKGROUND_SD
        pixels = _grain(phasors[:, top : top + _BLOCK_ROWS + 2].astype(np.float32))
        pixels *= spread
        pixels += level
        frame[top : top + _BLOCK_ROWS] = np.clip(pixels, 0, 255, out=pixels)
    return frame


def _grain(phasors: Floats) -> Floats:
    """Return speckle of mean 0 and SD 1, one pixel smaller on every side than the phasors."""
    tall = phasors[:, :-2] + phasors[:, 2:]
    tall *= _DOWN_TAP
    tall += phasors[:, 1:-1]
    wave = tall[:, :, :-2] + tall[:, :, 2:]
    wave *= _ACROSS_TAP
    wave += tall[:, :, 1:-1]
    wave *= wave
    grain: Floats = wave[0] + wave[1]
    np.sqrt(grain, out=grain)
    grain *= 1 / (_MEAN_INTENSITY**0.5 * _AMPLITUDE_SD)
    grain -= _AMPLITUDE_MEAN / _AMPLITUDE_SD
    return grain
