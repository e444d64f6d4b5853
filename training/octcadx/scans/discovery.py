"""Finding the scans under a path: single files, and folders that hold one volume's frames."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from more_itertools import flatten

from octcadx.errors import UserError
from octcadx.scans.files import SUFFIXES
from octcadx.scans.names import ScanIdentity, parse_scan_name
from octcadx.scans.reading import folder_contents, read_volume, visible_entries

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
# In names such as "case 7", the number counts scans and not frames.
_COUNTS_SCANS = re.compile(
    r"(?<![a-z])(patient|pat|pt|case|subject|id|exam|volume|vol|患者)[ _-]*#"
)


def as_paths(paths: Paths) -> list[Path]:
    """One path or several, as a list."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def find_scans(path: Path, patterns: tuple[str, ...], ready_cut: bool) -> Iterator[Path]:
    """Yield scan files and folders of frames, at any depth. Other kinds of file are skipped."""
    if not path.is_dir():
        yield path
        return
    yield from scans_in(path, patterns, ready_cut)
    for entry in visible_entries(path):
        if entry.is_dir() and not entry.is_symlink():
            yield from find_scans(entry, patterns, ready_cut)


def scans_in(folder: Path, patterns: tuple[str, ...], ready_cut: bool) -> list[Path]:
    """The folder itself if it is a volume, and its other scans. Subfolders are not searched."""
    contents = folder_contents(folder)
    files = [*contents.images, *flatten(contents.series)]
    if ready_cut:
        return files
    if contents.stacks:
        in_volume = set(flatten(contents.stacks))
    else:
        frames = contents.frames
        are_frames = len(frames) > len(contents.series) and _are_frames(frames, patterns)
        in_volume = set(frames) if are_frames else set()
    others = [file for file in files if file not in in_volume]
    volumes = [folder, *islice(in_volume, 1)] if in_volume else []
    return volumes[:1] + _without_previews(others, volumes, patterns)


def is_picture(path: Path) -> bool:
    return SUFFIXES.get(path.suffix.lower()) == "picture"


def _without_previews(
    files: list[Path], volumes: list[Path], patterns: tuple[str, ...]
) -> list[Path]:
    """Drop each picture with the patient and position of a scan beside it: it is a preview."""
    pictures = set(filter(is_picture, files))
    if not pictures:
        return files
    folders = [Path(entry) for entry in os.scandir(files[0].parent) if entry.is_dir()]
    scans = [*volumes, *folders, *(file for file in files if file not in pictures)]
    taken = {parse_scan_name(scan, patterns) for scan in scans} - {ScanIdentity()}
    return [
        file
        for file in files
        if file not in pictures or parse_scan_name(file, patterns) not in taken
    ]


def _are_frames(files: list[Path], patterns: tuple[str, ...]) -> bool:
    """Whether these are single images of one size, whose names differ only in the last number."""
    series = {re.sub(r"\d+(?=\D*$)", "#", file.name.casefold()) for file in files}
    if len(files) < 2 or len(series) > 1 or len({parse_scan_name(f, patterns) for f in files}) > 1:
        return False
    if _COUNTS_SCANS.search(series.pop()):
        return False
    shapes = list(islice(_shapes(files), 2))
    return len(set(shapes)) == 1 and shapes[0][0] == 1


def _shapes(files: list[Path]) -> Iterator[tuple[int, ...]]:
    for file in files:
        with suppress(UserError):  # reported when the scan itself is read
            yield read_volume(file).frames.shape
