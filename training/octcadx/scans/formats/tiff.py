"""TIFF files: which pages are frames, which way is bright, and how large a pixel is."""

import math
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from octcadx.language import tr, tr_noop
from octcadx.logs import silence_logs
from octcadx.scans.volume import (
    MAX_FRAMES,
    Pixels,
    SizeLimitError,
    Volume,
    check_pixel_count,
    check_size,
    to_grey,
    truncation_error,
)

_MICRONS = ("um", "micron", "microns", "\u00b5m", "\u03bcm", "\\u00B5m")
_MICROMETRES = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(_MICRONS, 1.0)
_TAG_MICROMETRES = {2: 25_400.0, 3: 1e4}
# Drawing programs write 72 to 1200 dpi into every file; that is not a real pixel size.
_COARSEST_TAG_PIXEL = 20.0
# ImageJ and OME writers call an unlabelled stack's frames channels.
_MAX_CHANNELS = 4
# This leaves room for thumbnails.
_MAX_PAGES = 4 * MAX_FRAMES
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG2000)
# The orientation tag: (swap rows and columns, then the step down, the step across).
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}

silence_logs("tifffile")


def read(path: Path) -> Volume:
    with tifffile.TiffFile(path) as tiff:
        _check_chain(tiff)
        stacks = [level for level in _series(tiff) if _shows_frames(level.keyframe)]
        if not stacks:
            raise ValueError(tr("it holds no pixels"))
        if len({(s.keyframe.imagelength, s.keyframe.imagewidth, s.dtype) for s in stacks}) != 1:
            raise ValueError(
                tr("its pages differ in size or bit depth, so they are not one volume")
            )
        if len(stacks) > 1 and stacks[0].kind == "ome":
            raise ValueError(tr("it holds {count} images; save one of them", count=len(stacks)))
        page = stacks[0].keyframe
        _frame_count(tiff.series[0])  # this refuses channels, even in a file read page by page
        count = sum(map(_frame_count, stacks))
        pixel_bytes = page.samplesperpixel * stacks[0].dtype.itemsize
        check_size(count, page.imagelength, page.imagewidth, pixel_bytes)
        if page.is_tiled:
            check_pixel_count(page.tiledepth, page.tilelength, page.tilewidth, pixel_bytes)
        if count < _declared_frames(tiff) or not all(map(_is_complete, stacks)):
            raise truncation_error()
        parts = [_frames(series) for series in stacks]
        frames = parts[0] if len(parts) == 1 else np.concatenate(parts)
        swap, down, across = _ORIENTATIONS.get(page.tags.valueof("Orientation"), (False, 1, 1))
        size = _pixel_size(tiff, page)
        if swap:
            frames, size = frames.swapaxes(1, 2), size and size[::-1]
        synthetic = any(note.get("synthetic") is True for note in tiff.shaped_metadata or ())
    return Volume(frames[:, ::down, ::across], size, synthetic)


def _check_chain(tiff: Any) -> None:
    with suppress(IndexError):
        tiff.pages[_MAX_PAGES]
        raise SizeLimitError(tr("it has more frames than the limit of {limit:,}", limit=MAX_FRAMES))
    # tifffile only logs a broken chain of pages, and returns those before the break.
    last_link = tiff.pages.next_page_offset
    if last_link is not None:
        tiff.filehandle.seek(last_link)
        link = tiff.filehandle.read(tiff.tiff.offsetsize)
        if len(link) == tiff.tiff.offsetsize and not struct.unpack(tiff.tiff.offsetformat, link)[0]:
            return
    raise truncation_error()


def _series(tiff: Any) -> list[Any]:
    """The series that the file describes, or else its pages: tifffile's guess reorders them."""
    described = [level for series in tiff.series for level in series.levels]
    guessed = any(series.kind in ("generic", "uniform") for series in described)
    if not guessed and sum(map(len, described)) >= len(tiff.pages):
        return described
    pages = (tiff.pages.get(number).aspage() for number in range(len(tiff.pages)))
    return [tifffile.TiffPageSeries([p], p.shape, p.dtype, p.axes, parent=tiff) for p in pages]


def _shows_frames(page: Any) -> bool:
    return not (page.is_reduced or page.is_mask)


def _declared_frames(tiff: Any) -> int:
    """The count in ImageJ's description, which tifffile ignores if pages are missing."""
    first = tiff.pages.first
    if first.is_imagej and first.samplesperpixel == 1:
        return int(tiff.imagej_metadata.get("images", 0))
    return 0


def _is_complete(series: Any) -> bool:
    """Whether all its data is in the file. tifffile would fill what is missing with zeros."""
    if series.dataoffset is not None:
        return bool(series.dataoffset + series.nbytes <= series.parent.filehandle.size)
    return all(
        page is not None
        and len(page.dataoffsets) >= math.prod(page.keyframe.chunked)
        and max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
        <= page.parent.filehandle.size
        for page in series
    )


def _axes(series: Any) -> str:
    # tifffile stores a plain array of 3 or 4 frames as one planar colour page.
    plain_array = series.kind == "shaped" and '"axes"' not in series.keyframe.description
    if plain_array and series.axes.endswith("SYX") and math.prod(series.shape[:-3]) == 1:
        return str(series.axes).replace("S", "Z")
    page = series.keyframe
    grey = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
    has_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
    return str(series.axes).replace("S", "C" if grey and not has_alpha else "S")


def _frame_count(series: Any) -> int:
    sizes = zip(_axes(series), series.shape, strict=True)
    stacked = [(axis, size) for axis, size in sizes if axis not in "YXS" and size > 1]
    if len(stacked) > 1 or any(axis == "C" and size <= _MAX_CHANNELS for axis, size in stacked):
        names = {"C": tr_noop("{count} channels"), "T": tr_noop("{count} time points")}
        slices = tr_noop("{count} slices")
        found = tr(" and ").join(tr(names.get(axis, slices), count=size) for axis, size in stacked)
        raise ValueError(
            tr(
                "it has {found}; save it as one greyscale volume, with one channel and "
                "one time point",
                found=found,
            )
        )
    return math.prod(size for _, size in stacked)


def _frames(series: Any) -> Pixels:
    page, axes = series.keyframe, _axes(series)
    pixels: Pixels = series.asarray()
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8)
    if page.photometric == PHOTOMETRIC.PALETTE:
        pixels = to_grey(page.colormap.T)[pixels]
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        raise ValueError(tr("it is in printing colours (CMYK); save it as grey"))
    elif "S" in axes:
        samples = np.moveaxis(pixels, axes.index("S"), -1)
        # In YCbCr and Lab the first sample is the brightness. JPEG's decoder gives RGB.
        is_rgb = page.photometric == PHOTOMETRIC.RGB or page.compression in _JPEG
        pixels = to_grey(samples) if is_rgb else samples[..., 0]
    elif axes.endswith("C"):
        pixels = np.moveaxis(pixels, -1, 0)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        white = 2**page.bitspersample - 1 if pixels.dtype.kind == "u" else -1
        pixels = white - pixels
    return pixels.reshape(-1, page.imagelength, page.imagewidth)


def _pixel_size(tiff: Any, page: Any) -> tuple[float, float] | None:
    if tiff.is_ome:
        with suppress(ElementTree.ParseError, KeyError, StopIteration, ValueError):
            attributes = next(
                ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels")
            ).attrib
            high, wide = (
                float(attributes[side]) * _MICROMETRES[attributes.get(f"{side}Unit", "um")]
                for side in ("PhysicalSizeY", "PhysicalSizeX")
            )
            return (high, wide) if high > 0 and wide > 0 else None
    across, down = (page.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY")
    if 0 in (*across, *down):
        return None
    named_unit = _MICROMETRES.get((tiff.imagej_metadata or {}).get("unit", ""))
    unit = named_unit or _TAG_MICROMETRES.get(page.resolutionunit)
    if unit is None:
        return None
    size = (unit * down[1] / down[0], unit * across[1] / across[0])
    return size if named_unit or max(size) < _COARSEST_TAG_PIXEL else None


def write_tiff(file: Path, volume: Volume) -> None:
    """Write the pixels, their size and whether they are synthetic, and no other metadata."""
    scale: dict[str, Any] = {}
    if volume.pixel_size:
        per_centimetre = [10_000 / size for size in volume.pixel_size[::-1]]
        scale = {"resolution": per_centimetre, "resolutionunit": "CENTIMETER"}
    file.parent.mkdir(parents=True, exist_ok=True)
    notes = {"synthetic": volume.synthetic}
    tifffile.imwrite(file, volume.frames, photometric="minisblack", metadata=notes, **scale)
