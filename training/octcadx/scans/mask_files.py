"""Reading a mask file as region numbers. They are not grey levels, so a palette is ignored."""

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
_SIZE_MARGIN = 10_000_000


def mask_name(scan: Path) -> str:
    """The name of a scan's mask file, without the suffix."""
    return scan.name if scan.is_dir() else scan.stem


def read_mask(path: Path, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Read the mask of a scan whose shape is (frames, rows, columns)."""
    try:
        return _region_numbers(_read_array(path, shape), shape)
    except Exception as error:  # each decoder has its own error types
        cause = getattr(error, "strerror", None) or error
        raise UserError(
            tr("{path}: cannot be read as a mask: {cause}.", path=path, cause=cause)
        ) from error


def _read_array(path: Path, shape: tuple[int, ...]) -> NDArray[Any]:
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
    """Refuse a huge mask before it is loaded. A mask may have four samples for each pixel."""
    if math.prod(found) > 4 * math.prod(shape) + _SIZE_MARGIN:
        raise ValueError(tr("it is far larger than its scan, whose shape is {shape}", shape=shape))


def _region_numbers(mask: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    allowed = (shape, shape[1:]) if shape[0] == 1 else (shape,)
    if mask.shape[:-1] in allowed and mask.shape[-1] in (3, 4):
        if (mask[..., 1:3] != mask[..., :1]).any():
            raise ValueError(tr("it is a colour image, but a mask must hold region numbers"))
        mask = mask[..., 0]
    if mask.shape not in allowed:
        raise ValueError(
            tr(
                "its shape is {found}, but the scan's shape is {shape}",
                found=mask.shape,
                shape=shape,
            )
        )
    if mask.max() == 65_535 and np.isin(mask, (0, 65_535)).all():
        mask = mask // 257  # 16-bit white becomes 8-bit white
    numbers: NDArray[np.uint8] = np.nan_to_num(mask).astype(np.uint8)
    if (numbers != mask).any():
        raise ValueError(tr("its values are not whole numbers from 0 to 255"))
    return numbers.reshape(shape)
