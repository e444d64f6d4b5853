"""A mask's file to its region numbers. These are not grey levels, so a palette is left alone."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.logs import logs_silenced

MASK_SUFFIXES = (".tif", ".tiff", ".png", ".npy", ".npz")
_SMALL = 10_000_000


def mask_name(scan: Path) -> str:
    """A mask is named as its scan, but for the suffix."""
    return scan.name if scan.is_dir() else scan.stem


def read_mask(path: Path, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """The mask of a scan of this (frames, rows, columns)."""
    try:
        return _numbers(_array(path, shape), shape)
    except Exception as error:  # each decoder has its own family of errors
        cause = getattr(error, "strerror", None) or error
        raise UserError(
            tr("{path}: cannot be read as a mask: {cause}.", path=path, cause=cause)
        ) from error


def _array(path: Path, shape: tuple[int, ...]) -> NDArray[Any]:
    match path.suffix.lower():
        case ".tif" | ".tiff":
            with logs_silenced(), tifffile.TiffFile(path) as tiff:
                _check_size(tiff.series[0].shape, shape)
                return tiff.asarray()
        case ".png":
            with Image.open(path) as picture:
                _check_size((picture.height, picture.width), shape)
                return np.asarray(picture)
        case ".npy":
            return np.lib.format.open_memmap(path, "r")
        case ".npz":
            with np.load(path) as arrays:
                _check_size((sum(part.file_size for part in arrays.zip.infolist()) // 64,), shape)
                return np.asarray(arrays[arrays.files[0] if len(arrays) == 1 else "mask"])
    raise ValueError(tr("it is not a TIFF, PNG, .npy or .npz file"))


def _check_size(found: tuple[int, ...], shape: tuple[int, ...]) -> None:
    """Before memory is taken. A mask may have four samples to a pixel."""
    if math.prod(found) > 4 * math.prod(shape) + _SMALL:
        raise ValueError(tr("it is far larger than its scan, whose shape is {shape}", shape=shape))


def _numbers(mask: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    fitting = (shape, shape[1:]) if shape[0] == 1 else (shape,)
    if mask.shape[:-1] in fitting and mask.shape[-1] in (3, 4):
        if (mask[..., 1:3] != mask[..., :1]).any():
            raise ValueError(tr("it has colours, where region numbers are needed"))
        mask = mask[..., 0]
    if mask.shape not in fitting:
        raise ValueError(
            tr("its shape is {found}, and its scan's is {shape}", found=mask.shape, shape=shape)
        )
    if mask.max() == 65_535 and np.isin(mask, (0, 65_535)).all():
        mask = mask // 257  # white, as 8 bits have it
    numbers: NDArray[np.uint8] = np.nan_to_num(mask).astype(np.uint8)
    if (numbers != mask).any():
        raise ValueError(tr("its values are not whole numbers from 0 to 255"))
    return numbers.reshape(shape)
