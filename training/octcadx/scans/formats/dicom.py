"""DICOM files, and series of slices."""

import hashlib
import re
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from more_itertools import all_unique, map_reduce, unique_everseen
from pydicom import Dataset, pixels, uid
from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels.utils import get_expected_length

from octcadx.language import tr, tr_noop
from octcadx.logs import silence_logs
from octcadx.scans.formats import dicom_jpeg
from octcadx.scans.volume import (
    Pixels,
    SizeLimitError,
    Volume,
    check_size,
    to_grey,
    truncation_error,
)

MAX_INFLATED_BYTES = 250_000_000
_SERIES_ATTRIBUTES = (
    *("PatientID", "IssuerOfPatientID", "PatientName"),
    *("StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber"),
)
_PLUGIN = "octcadx"
_DEFER_BYTES = 4096
"""A value with more bytes than this is read only when it is used."""
_SYNTAXES = {  # for a file with no meta header, by (is implicit, is little-endian)
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
# Anonymisers leave words or zeros. Taken as an ID, these would merge many patients into one.
_REAL_ID = re.compile(r"[1-9]")

silence_logs("pydicom")
warnings.filterwarnings("ignore", module="pydicom")  # they may quote a patient's name
for _syntax in map(uid.UID, dicom_jpeg.DECODER_DEPENDENCIES):
    pixels.get_decoder(_syntax).add_plugin(_PLUGIN, (dicom_jpeg.__name__, "decode"))


class DicomSlice(NamedTuple):
    """What one file's header says about its place in a series."""

    path: Path
    series: tuple[object, ...]
    number: int | None
    position: float | None
    """The slice's position along the normal to its plane."""
    time_point: object


def read(path: Path) -> Volume:
    header = _header(path)
    if "PixelData" not in header and "FloatPixelData" not in header:
        raise truncation_error() if _is_image(header) else ValueError(tr("it holds no pixels"))
    count, syntax = _frame_count(header), header.file_meta.TransferSyntaxUID
    depth = header.SamplesPerPixel * header.BitsAllocated
    check_size(count, header.Rows, header.Columns, -(-depth // 8))
    order, needed = _order_of_frames(header, count), get_expected_length(header)
    if not syntax.is_compressed and not syntax.is_deflated and needed > path.stat().st_size:
        raise truncation_error()
    plugin = _PLUGIN if dicom_jpeg.is_available(syntax) else ""
    stored = pixels.pixel_array(header, decoding_plugin=plugin)
    frames = _brightness(stored, header).reshape(-1, header.Rows, header.Columns)
    if len(frames) < count:
        raise truncation_error()
    patient_id = str(header.get("PatientID") or "").strip()
    patient = patient_id if _REAL_ID.search(patient_id) else None
    return Volume(frames[order], _pixel_size(header), False, patient, _day(header), _issuer(header))


def slice_of(path: Path) -> DicomSlice | None:
    """None for a report or an index. A file that is a whole scan is a series by itself."""
    header = _header(path)
    if not _is_image(header):
        return None
    if "Rows" not in header:
        raise truncation_error()
    alone = _frame_count(header) > 1 or "LOCALIZER" in (header.get("ImageType") or ())
    position = None
    if (axes := header.get("ImageOrientationPatient")) and header.get("ImagePositionPatient"):
        position = float(
            np.cross(axes[:3], axes[3:]) @ np.array(header.ImagePositionPatient, float)
        )
    return DicomSlice(
        path,
        (path,) if alone else tuple(str(header.get(name)) for name in _SERIES_ATTRIBUTES),
        header.get("InstanceNumber"),
        position,
        header.get("TemporalPositionIdentifier"),
    )


def series_of(slices: Sequence[DicomSlice]) -> list[list[DicomSlice]]:
    """Group slices into series, each ordered by number, or else by position, or else as given."""
    found = []
    for series in map_reduce(slices, lambda one: one.series).values():
        if not all_unique(one.number for one in series):  # a copy of a file is not another slice
            series = list(unique_everseen(series, _file_digest))
        for keys in ([one.number for one in series], [one.position for one in series]):
            if None not in keys and len(set(keys)) == len(series):
                series = [series[place] for place in np.argsort(np.array(keys, float))]
                break
        found.append(series)
    return found


def ambiguity_of(series: Sequence[DicomSlice]) -> str | None:
    """Why the series is not one volume, or None if it is."""
    if (times := len({one.time_point for one in series})) > 1:
        return tr("it has {count} time points; save one of them", count=times)
    positions, numbers = {one.position for one in series}, {one.number for one in series}
    if 1 < len(positions if len(positions) > 1 else numbers) < len(series):
        return tr("it has several slices at the same position; save only one volume")
    return None


def _file_digest(one: DicomSlice) -> bytes:
    with one.path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _order_of_frames(header: Dataset, count: int) -> list[int] | slice:
    groups = header.get("PerFrameFunctionalGroupsSequence") or ()
    contents = [one for group in groups for one in group.get("FrameContentSequence") or ()]
    stacks = {(one.get("TemporalPositionIndex"), one.get("StackID")) for one in contents}
    times = max(len(stacks), int(header.get("NumberOfTemporalPositions") or 1))
    if 1 < times < count:
        raise ValueError(tr("it has {count} time points; save one of them", count=times))
    places = [one.get("InStackPositionNumber") for one in contents]
    known = len(places) == count and None not in places
    return sorted(range(count), key=places.__getitem__) if known else slice(None)


def _header(path: Path) -> Dataset:
    _refuse_huge_deflated(path)
    header = pydicom.dcmread(path, defer_size=_DEFER_BYTES, force=True)
    if "SOPClassUID" not in header and "Rows" not in header and not header.preamble:
        raise ValueError(tr("it is not a DICOM file"))
    if "TransferSyntaxUID" not in header.file_meta:
        header.file_meta.TransferSyntaxUID = _SYNTAXES[header.original_encoding]  # type: ignore[index]
    return header


def _refuse_huge_deflated(path: Path) -> None:
    """pydicom inflates such a file whole, before its header can be looked at."""
    with path.open("rb") as file, suppress(InvalidDicomError):
        read_preamble(file, force=True)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
        if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
            for packed in iter(partial(file.read, 16_384), b""):
                if (size := size + len(inflater.decompress(packed))) > MAX_INFLATED_BYTES:
                    message = tr_noop("its uncompressed size is over the limit of {limit:,} bytes")
                    raise SizeLimitError(tr(message, limit=MAX_INFLATED_BYTES))


def _is_image(header: Dataset) -> bool:
    kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    return "Rows" in header or not kind or "Image Storage" in uid.UID(kind).name


def _frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _brightness(stored: Pixels, header: Dataset) -> Pixels:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return to_grey(pixels.apply_color_lut(stored, header))
    if header.SamplesPerPixel > 1:
        return to_grey(stored)
    # A window and a rescale only stretch the grey levels, unless they invert them.
    negative_slope = (
        float(_attribute(header, "RescaleSlope", "PixelValueTransformationSequence") or 1) < 0
    )
    if negative_slope == (header.PhotometricInterpretation == "MONOCHROME1"):
        return stored
    return (2**header.BitsStored - 1 if stored.dtype.kind == "u" else -1) - stored


def _attribute(header: Dataset, name: str, group: str) -> Any:
    """A value from the top level, the shared functional group, or the first frame's group."""
    lists = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
    firsts = [groups[0] for keyword in lists if (groups := header.get(keyword))]
    places = [header, *(item for first in firsts for item in first.get(group) or ())]
    return next((value for place in places if (value := place.get(name))), None)


def _pixel_size(header: Dataset) -> tuple[float, float] | None:
    spacing = _attribute(header, "PixelSpacing", "PixelMeasuresSequence")
    with suppress(TypeError, ValueError):
        down, across = (1000 * float(side) for side in spacing or header.get("ImagerPixelSpacing"))
        return (down, across) if down > 0 and across > 0 else None
    return None


def _day(header: Dataset) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(str(header.get("StudyDate")))
    return None


def _issuer(header: Dataset) -> str | None:
    qualifiers = header.get("IssuerOfPatientIDQualifiersSequence") or ()
    names = header.get("IssuerOfPatientID"), *(one.get("UniversalEntityID") for one in qualifiers)
    return next((text for name in names if (text := str(name or "").strip())), None)
