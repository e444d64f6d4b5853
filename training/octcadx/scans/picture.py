"""PNG and JPEG files."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from octcadx.scans.volume import Pixels, Volume, check_size, to_grey


def read_picture(path: Path) -> Volume:
    with Image.open(path) as picture:
        check_size(getattr(picture, "n_frames", 1), picture.height, picture.width)
        return Volume(np.stack([_grey(frame) for frame in ImageSequence.Iterator(picture)]))


def _grey(picture: Image.Image) -> Pixels:
    upright = ImageOps.exif_transpose(picture)
    # Converting 16-bit grey would clip it to white.
    if upright.mode in ("L", "F") or upright.mode.startswith("I"):
        return np.asarray(upright)
    return to_grey(np.asarray(upright.convert("RGBA")))
