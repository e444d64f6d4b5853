"""What the device's export folder holds now. It is polled, since network shares send no events."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from octcadx.scans.files import format_of
from octcadx.scans.finding import is_picture, scans_in
from octcadx.scans.names import identify
from octcadx.study.study import Study

# The study may lie inside the folder, and what it writes is no new scan.
_WRITTEN_BY_STUDY = ("backups", "cache", "comparisons", "kept", "models", "reports", "runs")


class FileStamp(NamedTuple):
    """It changes whenever a file, or any file of a folder, does."""

    size: int
    modified: int
    changed: int
    """The system's own time, which a device that reuses names and times cannot set."""


FileStamps = dict[str, FileStamp]


class ExportFolder:
    def __init__(self, study: Study) -> None:
        self._settings = study.settings
        self._ours = {str(study.folder / name) for name in _WRITTEN_BY_STUDY}
        self._last: dict[str, tuple[FileStamps, FileStamps]] = {}
        """By folder, its files and its scans."""

    def scans(self, top: Path, known: Mapping[str, tuple[FileStamp, int]]) -> FileStamps:
        """Those that an import would find. `known` has imported scans' stamps and frame counts."""
        last, self._last = self._last, {}
        for folder, files in _walk(str(top), self._ours):
            if folder in last and last[folder][0] == files:
                self._last[folder] = last[folder]
            elif files:
                with suppress(OSError):  # a file has just been renamed, so the next look will do
                    self._last[folder] = files, self._scans_among(folder, files, known)
        return {path: stamp for _, scans in self._last.values() for path, stamp in scans.items()}

    def _scans_among(
        self, folder: str, files: FileStamps, known: Mapping[str, tuple[FileStamp, int]]
    ) -> FileStamps:
        whole = _together(files)
        # After a restart, an archive that has been imported needs no reading.
        if known.get(folder) == (whole, len(files)):
            return {folder: whole}
        if all(path in known and known[path][0] == stamp for path, stamp in files.items()):
            return files
        patterns, stamps = self._settings.name_patterns, files | {folder: whole}
        found = scans_in(Path(folder), patterns, self._settings.ready_cut)
        if not all(map(is_picture, found)):  # beside scans, one of no patient is a logo or such
            found = [p for p in found if not is_picture(p) or identify(p, patterns).patient]
        return {path: stamps[path] for path in map(str, found) if path in stamps}


def file_stamp(path: Path) -> FileStamp:
    return _together(_listing(str(path))[0]) if path.is_dir() else _stamp(path)


def _together(files: FileStamps) -> FileStamp:
    sizes, modified, changed = zip(*files.values(), FileStamp(0, 0, 0), strict=True)
    return FileStamp(sum(sizes), max(modified), max(changed))


def _stamp(file: Path | os.DirEntry[str]) -> FileStamp:
    # Not a listing's own figures: on Windows they lag behind a file that is open.
    status = os.stat(file)  # noqa: PTH116
    return FileStamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _listing(folder: str) -> tuple[FileStamps, list[str]]:
    """Its images, and its folders."""
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(".")]
    files = {}
    for entry in entries:
        if entry.is_file() and format_of(Path(entry.path)):
            with suppress(OSError):  # it has just been renamed
                files[entry.path] = _stamp(entry)
    return files, [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]


def _walk(folder: str, skipped: set[str]) -> Iterator[tuple[str, FileStamps]]:
    files, folders = _listing(folder)
    yield folder, files
    for inner in folders:
        if inner not in skipped:
            with suppress(OSError):  # such as a drive's recycle bin
                yield from _walk(inner, skipped)
