"""A path to a volume: a file, or a folder of frames or of DICOM slices."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from natsort import natsorted, ns

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.scans.files import format_of, read_file, reading
from octcadx.scans.volume import Volume, check_size


class Listing(NamedTuple):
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
        """The images; where some are numbered, without the others, such as a preview."""
        numbered = [file for file in self.images if any(map(str.isdigit, file.stem))]
        return numbered if len(numbered) > 1 else self.images


def read_volume(path: str | os.PathLike[str]) -> Volume:
    """Read a TIFF, DICOM, PNG, JPEG, BMP or .npy file, or a folder of frames."""
    path = Path(path)
    if not path.is_dir():
        return read_file(path)
    with reading(path):
        return _stacked(_frames_of(path))


def visible_entries(folder: Path) -> list[Path]:
    """In natural order: frame 2 before frame 10."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return natsorted(entries, key=lambda entry: entry.name, alg=ns.IGNORECASE)


def listing_of(folder: Path) -> Listing:
    kinds = {entry: format_of(entry) for entry in visible_entries(folder) if entry.is_file()}
    images = [file for file, kind in kinds.items() if kind not in (None, "dicom")]
    if "dicom" not in kinds.values():
        return Listing(images, [], None)
    from octcadx.scans.formats.dicom import series_of, slice_of

    slices, unplaced, fault = [], [], None
    for file in (file for file, kind in kinds.items() if kind == "dicom"):
        try:
            with reading(file):
                slices.append(slice_of(file))
        except UserError as error:
            unplaced.append([file])
            fault = fault or error
    found = series_of([one for one in slices if one])
    if times := [n for series in found if (n := len({one.time_point for one in series})) > 1]:
        cause = tr("it has {count} time points; save one of them", count=times[0])
        fault = UserError(tr("{path}: cannot be read: {cause}.", path=folder, cause=cause))
    return Listing(images, [[one.path for one in series] for series in found] + unplaced, fault)


def _frames_of(folder: Path) -> list[Path]:
    listing = listing_of(folder)
    if not listing.stacks and len(listing.frames) > len(listing.series):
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
