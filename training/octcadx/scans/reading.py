"""A path to a volume: a file, or a folder of frames or of DICOM slices."""

import os
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from more_itertools import all_unique, flatten, map_reduce
from natsort import natsorted, ns

from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.scans.files import DICOM_PREAMBLE, format_of, read_file, reading
from octcadx.scans.names import identify
from octcadx.scans.volume import Volume, check_size

if TYPE_CHECKING:
    from octcadx.scans.formats.dicom import DicomSlice

_REMEMBERED_HEADERS = 100_000
_NUMBER = re.compile(r"\d+")


class FolderContents(NamedTuple):
    """A folder's images, without its stray files."""

    images: list[Path]
    """All but DICOM."""
    series: list[list[Path]]
    """DICOM files, each series in its order."""
    fault: UserError | None
    """Of a DICOM file that cannot be placed, and may be any series' slice."""

    @property
    def stacks(self) -> list[list[Path]]:
        return [series for series in self.series if len(series) > 1]

    @property
    def frames(self) -> list[Path]:
        """The images; where some are numbered alike, without the others, such as a preview."""
        alike = map_reduce(self.images, lambda file: _NUMBER.sub("#", file.stem.casefold()))
        numbered = [files for name, files in alike.items() if "#" in name and len(files) > 1]
        return list(flatten(numbered)) or self.images


def read_volume(path: str | os.PathLike[str]) -> Volume:
    """Read a TIFF, DICOM, PNG, JPEG, BMP or .npy file, or a folder of frames."""
    path = Path(path)
    if not path.is_dir():
        return read_file(path)
    with reading(path):
        return _stacked(_frames_of(path))


def files_of(path: Path) -> list[Path]:
    """Those that the scan at this path is read from."""
    if not path.is_dir():
        return [path]
    with reading(path):
        return _frames_of(path)


def visible_entries(folder: Path) -> list[Path]:
    """In natural order: frame 2 before frame 10."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return natsorted(entries, key=lambda entry: entry.name, alg=ns.IGNORECASE)


def listing_of(folder: Path) -> FolderContents:
    kinds = {entry: format_of(entry) for entry in visible_entries(folder) if entry.is_file()}
    if "dicom" in kinds.values():  # a slice that is cut short has lost its mark
        kinds |= {file: "dicom" for file, kind in kinds.items() if not kind and _is_stump(file)}
    images = [file for file, kind in kinds.items() if kind not in (None, "dicom")]
    if "dicom" not in kinds.values():
        return FolderContents(images, [], None)
    from octcadx.scans.formats.dicom import ambiguity_of, series_of

    slices, unplaced, fault = [], [], None
    for file in (file for file, kind in kinds.items() if kind == "dicom"):
        try:
            with reading(file):
                status = file.stat()
                slices.append(
                    _slice_of(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                )
        except UserError as error:
            unplaced.append([file])
            fault = fault or error
    found = series_of([one for one in slices if one])
    if cause := next(filter(None, map(ambiguity_of, found)), None):
        fault = UserError(tr("{path}: cannot be read: {cause}.", path=folder, cause=cause))
    return FolderContents(
        images, [[one.path for one in series] for series in found] + unplaced, fault
    )


@lru_cache(_REMEMBERED_HEADERS)
def _slice_of(file: Path, *stamp: int) -> DicomSlice | None:
    """A watched folder is listed again for each new file, though its other files are the same."""
    from octcadx.scans.formats.dicom import slice_of

    return slice_of(file)


def _is_stump(file: Path) -> bool:
    return file.name[-1].isdecimal() and file.stat().st_size <= DICOM_PREAMBLE + 3


def _frames_of(folder: Path) -> list[Path]:
    listing = listing_of(folder)
    if not listing.stacks and len(listing.frames) > len(listing.series):
        _refuse_mixture(listing.frames)
        return listing.frames
    if listing.fault:
        raise listing.fault
    series = listing.stacks or listing.series
    if len(series) > 1:
        count = len(series)
        raise ValueError(tr("it holds {count} DICOM series; give each a folder", count=count))
    if not series:
        raise UserError(tr("{path}: the folder holds no scans.", path=folder))
    return series[0]


def _refuse_mixture(files: list[Path]) -> None:
    """Such as frames and their masks, two formats of each frame, or two volumes."""
    kinds = {_NUMBER.sub("#", file.stem.casefold()) for file in files}
    numbers = zip(*(_NUMBER.findall(file.stem) for file in files), strict=False)
    counter = next((column for column in numbers if len(set(column)) > 1), ())
    if len(kinds) == len(files):  # named freely
        mixed = False
    else:
        mixed = len(kinds) > 1 or not counter or not all_unique(counter)
    if mixed or len(set(map(identify, files))) > 1:
        words = tr_noop("its images, from {first} to {last}, are not one row of numbered frames")
        raise ValueError(tr(words, first=files[0].name, last=files[-1].name))


def _stacked(files: list[Path]) -> Volume:
    first = read_file(files[0])
    if len(files) == 1:
        return first
    _, rows, columns = first.frames.shape
    check_size(len(files), rows, columns, first.frames.itemsize)
    frames = np.empty((len(files), rows, columns), first.frames.dtype)
    for place, file in enumerate(files):
        stack = (read_file(file) if place else first).frames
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
        frames[place] = stack[0]
    return replace(first, frames=frames)
