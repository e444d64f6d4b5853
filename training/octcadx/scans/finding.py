"""Which scans lie under a path."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from octcadx.errors import UserError
from octcadx.scans.names import identify
from octcadx.scans.reading import image_files, read_volume, visible_entries


def find_scans(path: Path, patterns: tuple[str, ...], ready_cut: bool) -> Iterator[Path]:
    """Files, and folders of frames, at any depth. Other kinds of file are passed over."""
    if not path.is_dir():
        yield path
        return
    files = image_files(path)
    if not ready_cut and _are_frames(files, patterns):
        yield path
    else:
        yield from files
    for entry in visible_entries(path):
        if entry.is_dir() and not entry.is_symlink():
            yield from find_scans(entry, patterns, ready_cut)


def _are_frames(files: list[Path], patterns: tuple[str, ...]) -> bool:
    """Single images of one size, whose names differ only in their last number."""
    series = {re.sub(r"\d+(?=\D*$)", "#", file.stem.casefold()) for file in files}
    if len(files) < 2 or len(series) > 1 or len({identify(f, patterns) for f in files}) > 1:
        return False
    shapes = list(islice(_shapes(files), 2))
    return len(set(shapes)) == 1 and shapes[0][0] == 1


def _shapes(files: list[Path]) -> Iterator[tuple[int, ...]]:
    for file in files:
        with suppress(UserError):  # reported when the scan itself is read
            yield read_volume(file).frames.shape
