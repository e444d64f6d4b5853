"""Reading a volume from a path: a file, or a folder of frames or of DICOM slices."""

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
from octcadx.scans.files import DICOM_PREAMBLE, format_of, read_errors, read_file
from octcadx.scans.names import parse_scan_name
from octcadx.scans.volume import Volume, check_size

if TYPE_CHECKING:
    from octcadx.scans.formats.dicom import DicomSlice

_CACHED_HEADERS = 100_000
_NUMBER = re.compile(r"\d+")


class FolderContents(NamedTuple):
    """A folder's images, without its stray files."""

    images: list[Path]
    """The image files that are not DICOM."""
    series: list[list[Path]]
    """The DICOM files, by series, each in the order of its slices."""
    error: UserError | None
    """Set if a series is ambiguous, or if an unreadable DICOM file may be a slice of any series."""

    @property
    def stacks(self) -> list[list[Path]]:
        return [series for series in self.series if len(series) > 1]

    @property
    def frames(self) -> list[Path]:
        """The images that are numbered alike, which leaves out previews; or else all images."""
        alike = map_reduce(self.images, lambda file: _NUMBER.sub("#", file.stem.casefold()))
        numbered = [files for name, files in alike.items() if "#" in name and len(files) > 1]
        return list(flatten(numbered)) or self.images


def read_volume(path: str | os.PathLike[str]) -> Volume:
    """Read a TIFF, DICOM, PNG, JPEG, BMP or .npy file, or a folder of frames, as a grey volume.

    Raises `UserError`, with the path and the cause, if the scan is incomplete, is too large or is
    not a single volume. A scan is never read in part.
    """
    path = Path(path)
    if not path.is_dir():
        return read_file(path)
    with read_errors(path):
        return _read_frames(_frame_files(path))


def files_of(path: Path) -> list[Path]:
    """The files that the scan at this path is read from."""
    if not path.is_dir():
        return [path]
    with read_errors(path):
        return _frame_files(path)


def visible_entries(folder: Path) -> list[Path]:
    """The entries that are not hidden, in natural order: frame 2 comes before frame 10."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return natsorted(entries, key=lambda entry: entry.name, alg=ns.IGNORECASE)


def folder_contents(folder: Path) -> FolderContents:
    kinds = {entry: format_of(entry) for entry in visible_entries(folder) if entry.is_file()}
    if "dicom" in kinds.values():  # a truncated slice may have lost its marker
        kinds |= {
            file: "dicom" for file, kind in kinds.items() if not kind and _is_truncated_slice(file)
        }
    images = [file for file, kind in kinds.items() if kind not in (None, "dicom")]
    if "dicom" not in kinds.values():
        return FolderContents(images, [], None)
    from octcadx.scans.formats.dicom import ambiguity_of, series_of

    slices, unplaced, error = [], [], None
    for file in (file for file, kind in kinds.items() if kind == "dicom"):
        try:
            with read_errors(file):
                status = file.stat()
                slices.append(
                    _slice_of(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                )
        except UserError as unreadable:
            unplaced.append([file])
            error = error or unreadable
    found = series_of([one for one in slices if one])
    if cause := next(filter(None, map(ambiguity_of, found)), None):
        error = UserError(tr("{path}: cannot be read: {cause}.", path=folder, cause=cause))
    return FolderContents(
        images, [[one.path for one in series] for series in found] + unplaced, error
    )


@lru_cache(_CACHED_HEADERS)
def _slice_of(file: Path, *stamp: int) -> DicomSlice | None:
    """Cached, because a watched folder is listed again each time a file is added to it."""
    from octcadx.scans.formats.dicom import slice_of

    return slice_of(file)


def _is_truncated_slice(file: Path) -> bool:
    return file.name[-1].isdecimal() and file.stat().st_size <= DICOM_PREAMBLE + 3


def _frame_files(folder: Path) -> list[Path]:
    contents = folder_contents(folder)
    if not contents.stacks and len(contents.frames) > len(contents.series):
        _refuse_mixture(contents.frames)
        return contents.frames
    if contents.error:
        raise contents.error
    series = contents.stacks or contents.series
    if len(series) > 1:
        message = tr_noop("it holds {count} DICOM series; put each series in its own folder")
        raise ValueError(tr(message, count=len(series)))
    if not series:
        raise UserError(tr("{path}: the folder holds no scans.", path=folder))
    return series[0]


def _refuse_mixture(files: list[Path]) -> None:
    """Refuse frames that lie among their masks, copies in another format, or another volume."""
    kinds = {_NUMBER.sub("#", file.stem.casefold()) for file in files}
    numbers = zip(*(_NUMBER.findall(file.stem) for file in files), strict=False)
    counter = next((column for column in numbers if len(set(column)) > 1), ())
    if len(kinds) == len(files):  # named freely
        mixed = False
    else:
        mixed = len(kinds) > 1 or not counter or not all_unique(counter)
    if mixed or len(set(map(parse_scan_name, files))) > 1:
        message = tr_noop(
            "its images, from {first} to {last}, are not one sequence of numbered frames"
        )
        raise ValueError(tr(message, first=files[0].name, last=files[-1].name))


def _read_frames(files: list[Path]) -> Volume:
    first = read_file(files[0])
    if len(files) == 1:
        return first
    _, rows, columns = first.frames.shape
    check_size(len(files), rows, columns, first.frames.itemsize)
    frames = np.empty((len(files), rows, columns), first.frames.dtype)
    for index, file in enumerate(files):
        stack = (read_file(file) if index else first).frames
        if len(stack) > 1:
            message = tr_noop("{file}: has {count} frames, so its folder is not one volume.")
            raise UserError(tr(message, file=file, count=len(stack)))
        if stack.shape != first.frames.shape or stack.dtype != first.frames.dtype:
            message = tr_noop("{file}: differs from {name} in size, bit depth or colour.")
            raise UserError(tr(message, file=file, name=files[0].name))
        frames[index] = stack[0]
    return replace(first, frames=frames)
