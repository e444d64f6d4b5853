"""A path to a volume, by way of the reader for its format."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.scans.picture import read_picture
from octcadx.scans.tiff import read_tiff
from octcadx.scans.volume import Volume, check_size

READERS: dict[str, Callable[[Path], Volume]] = {
    ".tif": read_tiff,
    ".tiff": read_tiff,
    ".png": read_picture,
    ".jpg": read_picture,
    ".jpeg": read_picture,
}


def read_volume(path: str | os.PathLike[str]) -> Volume:
    """Read a multi-page TIFF, a PNG, a JPEG or a folder of frames."""
    path = Path(path)
    return _read_folder(path) if path.is_dir() else _read_file(path)


def visible_entries(folder: Path) -> list[Path]:
    """In natural order: frame 2 before frame 10."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return natsorted(entries, key=lambda entry: entry.name, alg=ns.IGNORECASE)


def image_files(folder: Path) -> list[Path]:
    return [e for e in visible_entries(folder) if e.suffix.lower() in READERS and e.is_file()]


def frame_files(folder: Path) -> list[Path]:
    """A folder's images; where some are numbered, without the others, such as a preview."""
    files = image_files(folder)
    numbered = [file for file in files if any(map(str.isdigit, file.stem))]
    return numbered if len(numbered) > 1 else files


def _read_file(path: Path) -> Volume:
    if not path.exists():
        raise UserError(tr("{path}: there is no such file or folder.", path=path))
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise UserError(tr("{path}: not a TIFF, PNG or JPEG file.", path=path))
    try:
        if path.stat().st_size == 0:
            raise ValueError(tr("the file is empty"))
        volume = reader(path)
        frames = volume.frames
        if frames.dtype.kind not in "uif":
            raise ValueError(
                tr("its pixels are {dtype} values, not grey levels", dtype=frames.dtype)
            )
        if frames.dtype.kind == "f" and not np.isfinite(frames).all():
            raise ValueError(tr("some of its pixels are NaN or infinite"))
    except Exception as error:  # each decoder has its own family of errors
        cause = getattr(error, "strerror", None) or error
        raise UserError(tr("{path}: cannot be read: {cause}.", path=path, cause=cause)) from error
    return replace(volume, frames=np.ascontiguousarray(frames, frames.dtype.newbyteorder("=")))


def _read_folder(folder: Path) -> Volume:
    files = frame_files(folder)
    if not files:
        raise UserError(
            tr("{folder}: the folder holds no TIFF, PNG or JPEG frames.", folder=folder)
        )
    first = _read_file(files[0])
    try:
        check_size(len(files), *first.frames.shape[1:])
    except ValueError as error:
        raise UserError(
            tr("{folder}: cannot be read: {error}.", folder=folder, error=error)
        ) from error
    frames = []
    for file in files:
        stack = (first if file == files[0] else _read_file(file)).frames
        if len(stack) > 1:
            raise UserError(
                tr(
                    "{file}: has {count} frames, so its folder is not one volume.",
                    file=file,
                    count=len(stack),
                )
            )
        if stack.shape != first.frames.shape or stack.dtype != first.frames.dtype:
            raise UserError(
                tr(
                    "{file}: differs from {name} in size, bit depth or colour.",
                    file=file,
                    name=files[0].name,
                )
            )
        frames.append(stack[0])
    return replace(first, frames=np.stack(frames))
