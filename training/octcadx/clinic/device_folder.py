"""Listing the device's export folder. It is polled, because network shares send no events."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from octcadx.scans.discovery import is_picture, scans_in
from octcadx.scans.files import format_of
from octcadx.scans.names import parse_scan_name
from octcadx.study.exams.watched_files import FileStamp, ImportedFile
from octcadx.study.study import SUBFOLDERS, Study

FileStamps = dict[str, FileStamp]


class DeviceFolder:
    """Finds the scans under a folder, and looks again only at the subfolders that changed."""

    def __init__(self, study: Study) -> None:
        self._settings = study.settings
        # The study may lie inside the folder, and the files that it writes are not new scans.
        self._skipped = {str(study.folder / name) for name in SUBFOLDERS}
        self._last: dict[str, tuple[FileStamps, FileStamps]] = {}
        """Each folder's files and scans at the last listing."""

    def scans(self, top: Path, imported: Mapping[str, ImportedFile]) -> FileStamps:
        """The stamp of each scan that an import of `top` would find, by its path."""
        last, self._last = self._last, {}
        for folder, files in _walk(str(top), self._skipped):
            if folder in last and last[folder][0] == files:
                self._last[folder] = last[folder]
            elif files:
                with suppress(OSError):  # a file has just been renamed, so the next poll will do
                    self._last[folder] = files, self._scans_among(folder, files, imported)
        return {path: stamp for _, scans in self._last.values() for path, stamp in scans.items()}

    def _scans_among(
        self, folder: str, files: FileStamps, imported: Mapping[str, ImportedFile]
    ) -> FileStamps:
        combined = _combined_stamp(files)
        # After a restart, an archive that has been imported needs no reading.
        if imported.get(folder) == ImportedFile(combined, len(files)):
            return {folder: combined}
        if all(path in imported and imported[path].stamp == stamp for path, stamp in files.items()):
            return files
        patterns, stamps = self._settings.name_patterns, files | {folder: combined}
        found = scans_in(Path(folder), patterns, self._settings.ready_cut)
        if not all(map(is_picture, found)):  # a picture with no patient is then a logo or similar
            found = [p for p in found if not is_picture(p) or parse_scan_name(p, patterns).patient]
        return {path: stamps[path] for path in map(str, found) if path in stamps}


def file_stamp(path: Path) -> FileStamp:
    return _combined_stamp(_listing(str(path))[0]) if path.is_dir() else _stamp(path)


def _combined_stamp(files: FileStamps) -> FileStamp:
    sizes, modified, changed = zip(*files.values(), FileStamp(0, 0, 0), strict=True)
    return FileStamp(sum(sizes), max(modified), max(changed))


def _stamp(file: Path | os.DirEntry[str]) -> FileStamp:
    # On Windows, the sizes and times in a listing lag behind a file that is open.
    status = os.stat(file)  # noqa: PTH116
    return FileStamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _listing(folder: str) -> tuple[FileStamps, list[str]]:
    """The folder's image files, and its subfolders."""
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
    for subfolder in folders:
        if subfolder not in skipped:
            with suppress(OSError):  # such as a drive's recycle bin
                yield from _walk(subfolder, skipped)
