"""A pydicom plugin that decodes the JPEG family with imagecodecs. Pillow lacks the lossless ones.

pydicom fixes the names `is_available` and `DECODER_DEPENDENCIES`.
"""

import io
from collections.abc import Callable
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner

from octcadx.scans.volume import Pixels, truncation_error

_CODECS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(
        set(uid.JPEG2000TransferSyntaxes) - {uid.JPEG2000MC, uid.JPEG2000MCLossless},
        imagecodecs.jpeg2k_decode,
    ),
}
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode(stream: bytes, runner: DecodeRunner) -> bytes:
    # A frame has a header of its own, which may claim a larger size than the file's.
    syntax = runner.transfer_syntax
    buffer = bytearray(4 * runner.rows * runner.columns * runner.samples_per_pixel)
    if syntax in uid.JPEG2000TransferSyntaxes:  # its decoder allocates before it checks
        with Image.open(io.BytesIO(stream), formats=["JPEG2000"]) as picture:
            if picture.size != (runner.columns, runner.rows):
                raise truncation_error()
    frame: Pixels = _CODECS[syntax](stream, out=buffer, **_colours_as_stored(runner))
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", int(frame.shape[-1] != runner.samples_per_pixel))
    return np.ascontiguousarray(frame).tobytes()


def _colours_as_stored(runner: DecodeRunner) -> dict[str, str]:
    """libjpeg would convert them to RGB, and then pydicom would again."""
    coloured = runner.transfer_syntax in uid.JPEGTransferSyntaxes and runner.samples_per_pixel > 1
    return {"colorspace": "RGB", "outcolorspace": "RGB"} if coloured else {}
