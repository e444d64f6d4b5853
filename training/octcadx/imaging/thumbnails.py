"""Small pictures of patches, for people to compare."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from octcadx.scans.volume import Pixels

_SIDE = 160


def strip_thumbnail(strip: Pixels, window_width: int) -> Image.Image:
    """A strip at full contrast, scaled so that each window is a small square."""
    pixels = strip.astype(np.float32)
    size = round(strip.shape[1] * _SIDE / window_width), _SIDE
    small = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BOX))
    grey = (small - pixels.min()) * (255 / (float(np.ptp(pixels)) or 1))
    return Image.fromarray(grey.round().clip(0, 255).astype(np.uint8))


def crop_thumbnail(small: Image.Image, left: int, width: int) -> NDArray[np.uint8]:
    """One window of a `strip_thumbnail`. `left` and `width` are in the frame's pixels."""
    start = round(left * _SIDE / width)
    return np.array(small.crop((start, 0, start + _SIDE, _SIDE)))
