"""Reading one file as a volume, with the reader for its format."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from octcadx.errors import UserError, describe_error
from octcadx.language import tr, tr_noop
from octcadx.logs import logs_silenced
from octcadx.scans.volume import Volume, truncation_error

FORMATS = {
    "tiff": (".tif", ".tiff", ".btf"),
    "dicom": (".dcm", ".dicom", ".ima"),
    "picture": (".png", ".jpg", ".jpeg", ".bmp"),
    "array": (".npy",),
}
"""The suffixes that each module of `formats` reads. A module is imported when first needed."""
SUFFIXES = {suffix: name for name, suffixes in FORMATS.items() for suffix in suffixes}
DICOM_PREAMBLE = 128
_MIN_COLUMNS = 33


def format_of(file: Path) -> str | None:
    """The format that the suffix names. A DICOM file with no such suffix is known by its marker."""
    if name := SUFFIXES.get(file.suffix.lower()):
        return name
    with suppress(OSError), file.open("rb") as stream:
        return "dicom" if stream.read(DICOM_PREAMBLE + 4)[DICOM_PREAMBLE:] == b"DICM" else None
    return None


def read_file(path: Path) -> Volume:
    if not path.is_file():
        raise UserError(tr("{path}: there is no such file or folder.", path=path))
    # An old DICOM file has neither a suffix nor the marker.
    name = format_of(path) or (None if path.suffix[1:].isalpha() else "dicom")
    if name is None:
        raise UserError(tr("{path}: not a TIFF, DICOM, PNG, JPEG, BMP or .npy file.", path=path))
    with read_errors(path):
        if path.stat().st_size == 0:
            raise ValueError(tr("the file is empty"))
        volume: Volume = import_module(f"octcadx.scans.formats.{name}").read(path)
        frames, kind = volume.frames, volume.frames.dtype
        if frames.shape[2] < min(*frames.shape[:2], _MIN_COLUMNS):
            message = tr_noop(
                "its shape is {shape}, but the axes must be in the order frames, rows, columns"
            )
            raise ValueError(tr(message, shape=frames.shape))
        if kind.kind not in "buif":
            raise ValueError(tr("its pixels are {dtype} values, not grey levels", dtype=kind))
        if kind.kind == "f" and not np.isfinite(frames).all():
            raise ValueError(tr("some of its pixels are NaN or infinite"))
        usable = {"?": "u1", "e": "f4", "g": "f8"}.get(kind.char, kind.newbyteorder("=").str)
        return replace(volume, frames=np.ascontiguousarray(frames, usable))


@contextmanager
def read_errors(path: Path) -> Iterator[None]:
    """Turn any error into a message that names the path. Each decoder has its own error types."""
    try:
        with logs_silenced():
            yield
    except UserError:
        raise
    except Exception as error:
        cause = describe_error(error) if isinstance(error, MemoryError) else str(error)
        if isinstance(error, struct.error | LookupError | EOFError | AttributeError | TypeError):
            cause = str(
                truncation_error()
            )  # the decoder's own message would mean nothing to a user
        cause = " ".join((getattr(error, "strerror", None) or cause).split()).rstrip(".")
        raise UserError(tr("{path}: cannot be read: {cause}.", path=path, cause=cause)) from error
