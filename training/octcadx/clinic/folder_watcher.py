"""Importing the scans that arrive in the device's export folder, once each is fully written."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from octcadx.clinic.device_folder import DeviceFolder, file_stamp
from octcadx.clinic.exam_text import position_label
from octcadx.clinic.scan_copies import copy_into_study, discard_copy
from octcadx.diagnosis.verdict import quality_finding
from octcadx.errors import UserError, describe_error
from octcadx.exchange.import_entries import ImportEntry, ScanMetadata, write_entries
from octcadx.language import tr, tr_noop
from octcadx.scans.names import parse_scan_name
from octcadx.scans.reading import files_of, read_volume
from octcadx.scans.unfinished import blank_frames, ends_blank, is_part_of, shared_frames
from octcadx.scans.volume import SizeLimitError, Volume
from octcadx.study.exams import watched_files
from octcadx.study.exams.findings import NO_MODEL
from octcadx.study.exams.visits import has_annotations, replace_in_exam
from octcadx.study.exams.watched_files import FileStamp, ImportedFile
from octcadx.study.history import ActionKind
from octcadx.study.study import Study

STILL_SECONDS = 1.0
"""How long a file must stay unchanged before it is read."""
PATIENCE_SECONDS = 20.0
"""How long the watcher waits for a file that is incomplete, or that looks unfinished."""
_UNREADABLE = tr_noop("{error} Export the scan again, or repeat the scan.")
_NOT_COPIED = tr_noop(
    "{path} is not imported yet, because it could not be copied into the study. "
    "Do not delete this file. {error}"
)
_DUPLICATE = tr_noop(
    "{file} is identical to {patient}'s scan at {place}, so no new scan was added. "
    "Scan again, or correct the earlier scan with Edit."
)

type _EarlierScans = dict[int, Volume | None]


@dataclass
class _PendingFile:
    """A new or changed file that has not been imported yet."""

    stamp: FileStamp
    first_seen: float
    due: float
    arrived: int
    """The last action in the history when the file was first seen."""
    reported: bool = False
    held: ImportEntry | None = None
    """A copy of a readable file that looks unfinished, in case the device deletes the file."""

    def report(self, message: str) -> None:
        """Raise the error, but only once for each state of the file."""
        if not self.reported:
            self.reported = True
            raise UserError(message)


def watched_folder(study: Study) -> Path | None:
    stored = watched_files.read_folder(study.database)
    return None if stored is None else study.folder / stored


def watch(study: Study, folder: str | os.PathLike[str] | None) -> None:
    """Set the folder that the device exports its scans to. None stops watching.

    The study remembers the folder. Its scans are imported by `Intake.stint`, which the window and
    `octcadx watch` call for as long as they run.
    """
    path = None if folder is None else Path(folder).resolve()
    if path and not path.is_dir():
        raise UserError(tr("{path}: there is no such folder.", path=path))
    with study.database.transaction() as sql:
        study.database.record(sql, ActionKind.WATCH_FOLDER, folder=path and str(path))
        watched_files.write_folder(sql, study.scans.stored_form(path) if path else None)


class FolderWatcher:
    """Follows the files in a folder from one poll to the next, and imports each when it is ready.

    `timer` gives the time in seconds.
    """

    def __init__(self, study: Study, timer: Callable[[], float] = time.monotonic) -> None:
        self._study, self._timer, self._folder = study, timer, DeviceFolder(study)
        imported = watched_files.imported_files(study.database)
        self._imported = {str(study.folder / path): file for path, file in imported.items()}
        self._pending: dict[str, _PendingFile] = {}

    @property
    def waiting(self) -> int:
        """How many files may still be being written."""
        return sum(not file.reported for file in self._pending.values())

    def poll(self, folder: Path) -> None:
        """List the folder, and start the wait for each file that is new or has changed."""
        scans, pending = self._folder.scans(folder, self._imported), {}
        now, action = self._timer(), self._study.database.last_action()
        for path, stamp in scans.items():
            if path not in self._imported or self._imported[path].stamp != stamp:
                before = self._pending.get(path)
                unchanged = before if before and before.stamp == stamp else None
                pending[path] = unchanged or _PendingFile(stamp, now, now + STILL_SECONDS, action)
        for path, before in self._pending.items():
            if before.held and pending.get(path) is not before:
                if Path(path).exists():
                    discard_copy(self._study, before.held.digest)
                else:
                    pending[path] = replace(before, due=now)
        self._pending = pending

    def ready(self) -> list[Path]:
        """The files to import, newest first, so that today's patient never waits for an archive."""
        now = self._timer()
        due = [(f.arrived, f.stamp.modified, p) for p, f in self._pending.items() if f.due <= now]
        return [Path(path) for *_, path in sorted(due, reverse=True)]

    def import_file(self, path: Path) -> int | None:
        """Import a ready file and return its scan. None if it is unfinished, or is not new."""
        pending = self._pending[str(path)]
        may_wait = self._timer() < pending.first_seen + PATIENCE_SECONDS
        # A lock or a full disk may end with no change to the file, so a failure is tried again.
        pending.due = self._timer() + (STILL_SECONDS if may_wait else PATIENCE_SECONDS)
        held = None if path.exists() else pending.held
        try:
            volume = read_volume(held.kept if held and held.kept else path)
            if blank_frames(volume) == len(volume.frames):
                raise UserError(tr("{path}: every frame is blank.", path=path))
            entry = held or ImportEntry.of(ScanMetadata(path, str(path)), volume)
            earlier = self._earlier_scans(path)
            if not held and file_stamp(path) != pending.stamp:
                return None
        except (UserError, OSError) as error:
            if not may_wait or isinstance(error.__cause__, SizeLimitError):
                pending.report(tr(_UNREADABLE, error=describe_error(error)))
            return None
        duplicate = self._study.scans.with_digest(volume.digest)
        try:
            if (copy := entry.kept or copy_into_study(self._study, path, volume.digest)) is None:
                return None
            entry = replace(entry, arrived=pending.arrived, kept=copy)
            if may_wait and not held and self._looks_unfinished(volume, earlier):
                pending.held = entry
                return None
            scan = self._store(entry, volume, pending.stamp, earlier)
        except (UserError, OSError) as error:
            pending.report(tr(_NOT_COPIED, path=path, error=describe_error(error)))
            return None
        del self._pending[str(path)]
        self._imported[str(path)] = ImportedFile(pending.stamp, len(volume.frames))
        if scan in earlier:
            return None
        patterns = self._study.settings.name_patterns
        if duplicate and parse_scan_name(duplicate.path, patterns) != parse_scan_name(
            path, patterns
        ):
            patient, position = (
                duplicate.patient or duplicate.path.name,
                position_label(duplicate.clock),
            )
            raise UserError(tr(_DUPLICATE, file=path.name, patient=patient, place=position))
        return scan

    def _earlier_scans(self, path: Path) -> _EarlierScans:
        """The scans last imported from this path or from its frames, with their pixels."""
        scans, earlier = self._study.scans, dict[int, Volume | None]()
        for file in (file for file in {path, *files_of(path)} if str(file) in self._imported):
            if scan := watched_files.scan_from(self._study.database, scans.stored_form(file)):
                earlier[scan] = None
                with suppress(UserError):  # a study of format 4 did not copy every scan
                    earlier[scan] = scans.read(scans.get(scan))
        return earlier

    def _looks_unfinished(self, volume: Volume, earlier: _EarlierScans) -> bool:
        """Whether it has fewer frames than the last scan, or is partly blank or overwritten."""
        if any(old and old.digest == volume.digest for old in earlier.values()):
            return False
        usual_frames = watched_files.newest_frame_count(self._study.database) or 2
        overwritten = any(
            shared_frames(old, volume) and not is_part_of(old, volume)
            for old in earlier.values()
            if old
        )
        partly_blank = blank_frames(volume) > 0 or ends_blank(volume)
        return len(volume.frames) < usual_frames or partly_blank or overwritten

    def _store(
        self, entry: ImportEntry, volume: Volume, stamp: FileStamp, earlier: _EarlierScans
    ) -> int:
        study = self._study
        study.findings.store(NO_MODEL, volume.digest, quality_finding(study.settings.grid(volume)))
        (scan,), _ = write_entries(study, [entry])
        parts = [n for n, old in earlier.items() if n != scan and old and is_part_of(old, volume)]
        with study.database.transaction() as sql:
            for part in parts:
                if not has_annotations(sql, part):  # they must not vanish with the part
                    study.database.record(sql, ActionKind.COMPLETE_SCAN, scan=part, now=scan)
                    replace_in_exam(sql, part, scan)
            watched_files.write_arrival(
                sql, study.scans.stored_form(entry.metadata.path), stamp, scan
            )
        return scan
