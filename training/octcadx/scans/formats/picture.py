"""PNG, JPEG and BMP files."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from octcadx.scans.volume import Pixels, Volume, check_size, to_grey


def read(path: Path) -> Volume:
    with Image.open(path, formats=("PNG", "JPEG", "BMP")) as picture:
        # A camera's JPEG may carry further pictures, which are previews.
        count = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
        check_size(count, picture.height, picture.width, len(picture.getbands()))
        if count > 1:
            return Volume(np.stack([_grey(frame) for frame in ImageSequence.Iterator(picture)]))
        if picture.format == "PNG" and picture.tile[0].args in ("LA;16B", "RGB;16B", "RGBA;16B"):
            # Pillow would keep only the upper 8 bits.
            return Volume(to_grey(imagecodecs.png_decode(path.read_bytes()))[None])
        return Volume(_grey(picture)[None])


def _grey(picture: Image.Image) -> Pixels:
    upright = ImageOps.exif_transpose(picture)
    # Converting 16-bit grey would clip it to white.
    if upright.mode in ("L", "F") or upright.mode.startswith("I"):
        return np.array(upright)
    return to_grey(np.asarray(upright.convert("RGBA")))
