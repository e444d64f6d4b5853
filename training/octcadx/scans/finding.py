"""Which scans lie under a path."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from more_itertools import flatten

from octcadx.errors import UserError
from octcadx.scans.files import SUFFIXES
from octcadx.scans.names import ScanIdentity, identify
from octcadx.scans.reading import listing_of, read_volume, visible_entries

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_COUNTS_SCANS = re.compile(
    r"(?<![a-z])(patient|pat|pt|case|subject|id|exam|volume|vol|患者)[ _-]*#"
)


def as_paths(paths: Paths) -> list[Path]:
    """One path is not a list of its letters."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def find_scans(path: Path, patterns: tuple[str, ...], ready_cut: bool) -> Iterator[Path]:
    """Files, and folders of frames, at any depth. Other kinds of file are passed over."""
    if not path.is_dir():
        yield path
        return
    yield from scans_in(path, patterns, ready_cut)
    for entry in visible_entries(path):
        if entry.is_dir() and not entry.is_symlink():
            yield from find_scans(entry, patterns, ready_cut)


def scans_in(folder: Path, patterns: tuple[str, ...], ready_cut: bool) -> list[Path]:
    """The folder itself if it is a volume, and its other scans, without those in its folders."""
    listing = listing_of(folder)
    files = [*listing.images, *flatten(listing.series)]
    if ready_cut:
        return files
    if listing.stacks:
        in_volume = set(flatten(listing.stacks))
    else:
        frames = listing.frames
        are_frames = len(frames) > len(listing.series) and _are_frames(frames, patterns)
        in_volume = set(frames) if are_frames else set()
    others = [file for file in files if file not in in_volume]
    volumes = [folder, *islice(in_volume, 1)] if in_volume else []
    return volumes[:1] + _without_previews(others, volumes, patterns)


def is_picture(path: Path) -> bool:
    return SUFFIXES.get(path.suffix.lower()) == "picture"


def _without_previews(
    files: list[Path], volumes: list[Path], patterns: tuple[str, ...]
) -> list[Path]:
    """A picture with the patient and position of a scan beside it would take that scan's sector."""
    pictures = set(filter(is_picture, files))
    if not pictures:
        return files
    folders = [Path(entry) for entry in os.scandir(files[0].parent) if entry.is_dir()]
    scans = [*volumes, *folders, *(file for file in files if file not in pictures)]
    taken = {identify(scan, patterns) for scan in scans} - {ScanIdentity()}
    return [file for file in files if file not in pictures or identify(file, patterns) not in taken]


def _are_frames(files: list[Path], patterns: tuple[str, ...]) -> bool:
    """Single images of one size, whose names differ only in their last number."""
    series = {re.sub(r"\d+(?=\D*$)", "#", file.name.casefold()) for file in files}
    if len(files) < 2 or len(series) > 1 or len({identify(f, patterns) for f in files}) > 1:
        return False
    if _COUNTS_SCANS.search(series.pop()):
        return False
    shapes = list(islice(_shapes(files), 2))
    return len(set(shapes)) == 1 and shapes[0][0] == 1


def _shapes(files: list[Path]) -> Iterator[tuple[int, ...]]:
    for file in files:
        with suppress(UserError):  # reported when the scan itself is read
            yield read_volume(file).frames.shape
