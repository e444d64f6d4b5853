"""Importing the scans that arrive in the device's export folder, once each is whole."""

import os
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from octcadx.clinic.export_folder import ExportFolder, FileStamp, file_stamp
from octcadx.clinic.kept_scans import discard, keep
from octcadx.clinic.words import place
from octcadx.diagnosis.verdict import quality_finding
from octcadx.errors import UserError, describe_error
from octcadx.exchange.import_entries import ImportEntry, ScanMetadata, write_entries
from octcadx.language import tr, tr_noop
from octcadx.scans.names import identify
from octcadx.scans.reading import files_of, read_volume
from octcadx.scans.unfinished import blank_frames, ends_blank, is_part_of, shared_frames
from octcadx.scans.volume import SizeLimitError, Volume
from octcadx.study.database import timestamp
from octcadx.study.exams.findings import QUALITY_ALONE
from octcadx.study.exams.visits import replace_in_exam
from octcadx.study.history import ActionKind
from octcadx.study.study import Study

STILL_SECONDS = 1.0
PATIENCE_SECONDS = 20.0
"""How long a file that is cut short, or looks unfinished, may yet be completed."""
_UNREADABLE = tr_noop("{fault} Export it again, or scan again.")
_NOT_COPIED = tr_noop(
    "{path} is not imported yet, since it could not be copied into the study. "
    "Do not delete it. {fault}"
)


@dataclass
class _Waiting:
    stamp: FileStamp
    since: float
    due: float
    arrived: int
    """The last action in the history when it was seen."""
    told: bool = False
    held: ImportEntry | None = None
    """With a copy, if it could be read but looked unfinished. The device may yet delete it."""


def watched_folder(study: Study) -> Path | None:
    rows = study.database.rows("SELECT folder FROM watched")
    return study.folder / rows[0][0] if rows else None


def watch(study: Study, folder: str | os.PathLike[str] | None) -> None:
    """From now on the study takes in this folder's scans. None ends that."""
    chosen = None if folder is None else Path(folder).resolve()
    if chosen and not chosen.is_dir():
        raise UserError(tr("{path}: there is no such folder.", path=chosen))
    with study.database.transaction() as sql:
        study.database.record(sql, ActionKind.WATCH_FOLDER, folder=chosen and str(chosen))
        sql.execute("DELETE FROM watched")
        if chosen:
            sql.execute("INSERT INTO watched VALUES (?)", (study.scans.stored_form(chosen),))


class FolderWatcher:
    def __init__(self, study: Study) -> None:
        self._study, self._folder = study, ExportFolder(study)
        query = "SELECT path, frames, size, modified, changed FROM arrivals JOIN scans ON scan = id"
        self._known = {
            str(study.folder / path): (FileStamp(*stamp), frames)
            for path, frames, *stamp in study.database.rows(query)
        }
        self._waiting: dict[str, _Waiting] = {}

    @property
    def waiting(self) -> int:
        """Files that may still be being written."""
        return sum(not waiting.told for waiting in self._waiting.values())

    def look(self, folder: Path) -> None:
        scans, waiting = self._folder.scans(folder, self._known), {}
        now, action = time.monotonic(), self._study.database.last_action()
        for path, stamp in scans.items():
            if path not in self._known or self._known[path][0] != stamp:
                was = self._waiting.get(path)
                still = was if was and was.stamp == stamp else None
                waiting[path] = still or _Waiting(stamp, now, now + STILL_SECONDS, action)
        for path, was in self._waiting.items():
            if was.held and waiting.get(path) is not was:
                if Path(path).exists():
                    discard(self._study, was.held.digest)
                else:
                    waiting[path] = replace(was, due=now)
        self._waiting = waiting

    def ready(self) -> list[Path]:
        """The newest first, so that today's patient does not wait for an archive."""
        now = time.monotonic()
        due = [(w.arrived, w.stamp.modified, p) for p, w in self._waiting.items() if w.due <= now]
        return [Path(path) for *_, path in sorted(due, reverse=True)]

    def take(self, path: Path) -> int | None:
        """Import a scan that is ready, and return it; None if it is known, or is waited for."""
        waiting = self._waiting[str(path)]
        may_wait = time.monotonic() < waiting.since + PATIENCE_SECONDS
        # A lock or a full disk may end with no change to the file, so a failure is tried again.
        waiting.due = time.monotonic() + (STILL_SECONDS if may_wait else PATIENCE_SECONDS)
        held = None if path.exists() else waiting.held
        try:
            volume = read_volume(held.kept if held and held.kept else path)
            if blank_frames(volume) == len(volume.frames):
                raise UserError(tr("{path}: every frame is blank.", path=path))
            entry, earlier = (
                held or ImportEntry.of(ScanMetadata(path, str(path)), volume),
                self._earlier(path),
            )
            if not held and file_stamp(path) != waiting.stamp:
                return None
        except (UserError, OSError) as error:
            may_wait = may_wait and not isinstance(error.__cause__, SizeLimitError)
            return (
                None if may_wait else _tell(waiting, tr(_UNREADABLE, fault=describe_error(error)))
            )
        twin = self._study.scans.with_digest(volume.digest)
        try:
            if (kept := entry.kept or keep(self._study, path, volume.digest)) is None:
                return None
            entry = replace(entry, arrived=waiting.arrived, kept=kept)
            if may_wait and not held and self._unfinished(volume, earlier):
                waiting.held = entry
                return None
            scan = self._import(entry, volume, waiting.stamp, earlier)
        except (UserError, OSError) as error:
            return _tell(waiting, tr(_NOT_COPIED, path=path, fault=describe_error(error)))
        self._known[str(path)] = self._waiting.pop(str(path)).stamp, len(volume.frames)
        if scan in earlier:
            return None
        patterns = self._study.settings.name_patterns
        if twin and identify(twin.path, patterns) != identify(path, patterns):
            words = tr(
                "{file} has the same pixels as {patient}'s scan at {place}, which keeps them. "
                "Scan again, or correct that scan with Edit.",
                file=path.name,
                patient=twin.patient or twin.path.name,
                place=place(twin.clock),
            )
            raise UserError(words)
        return scan

    def _earlier(self, path: Path) -> dict[int, Volume | None]:
        """By scan, what was last imported from this path, or from one of its frames."""
        scans, found = self._study.scans, dict[int, Volume | None]()
        for file in (file for file in {path, *files_of(path)} if str(file) in self._known):
            query = "SELECT scan FROM arrivals WHERE path = ?"
            for (scan,) in self._study.database.rows(query, scans.stored_form(file)):
                found[scan] = None
                with suppress(UserError):  # an earlier format kept no copy of it
                    found[scan] = scans.read(scans.get(scan))
        return found

    def _unfinished(self, volume: Volume, earlier: dict[int, Volume | None]) -> bool:
        """It has fewer frames than the last scan, or is half filled or half overwritten."""
        if any(was and was.digest == volume.digest for was in earlier.values()):
            return False
        query = "SELECT frames FROM arrivals JOIN scans ON scan = id ORDER BY id DESC LIMIT 1"
        usual = next((frames for (frames,) in self._study.database.rows(query)), 2)
        overwritten = any(
            shared_frames(was, volume) and not is_part_of(was, volume)
            for was in earlier.values()
            if was
        )
        unfilled = blank_frames(volume) > 0 or ends_blank(volume)
        return len(volume.frames) < usual or unfilled or overwritten

    def _import(
        self,
        entry: ImportEntry,
        volume: Volume,
        stamp: FileStamp,
        earlier: dict[int, Volume | None],
    ) -> int:
        study = self._study
        found = quality_finding(study.settings.grid(volume))
        study.findings.store(QUALITY_ALONE, volume.digest, found)
        (scan,), _ = write_entries(study, [entry])
        parts = [n for n, was in earlier.items() if n != scan and was and is_part_of(was, volume)]
        with study.database.transaction() as sql:
            for part in parts:
                if not _has_answers(sql, part):
                    study.database.record(sql, ActionKind.COMPLETE_SCAN, scan=part, now=scan)
                    replace_in_exam(sql, part, scan)
            now = timestamp(datetime.now(UTC))
            sql.execute(
                """INSERT INTO arrivals (path, size, modified, changed, scan, time)
                VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (path) DO UPDATE
                SET size = ?2, modified = ?3, changed = ?4, scan = ?5,
                    time = iif(scan = ?5, time, ?6)
                """,
                (study.scans.stored_form(entry.claim.path), *stamp, scan, now),
            )
        return scan


def _tell(waiting: _Waiting, fault: str) -> int | None:
    """Once for each state of a file."""
    if waiting.told:
        return None
    waiting.told = True
    raise UserError(fault)


def _has_answers(sql: sqlite3.Connection, scan: int) -> bool:
    """A person has said something of it, which must not vanish with it."""
    tables = "labels", "masks", "overrules", "pathology"
    return any(sql.execute(f"SELECT 1 FROM {x} WHERE scan = ?", (scan,)).fetchone() for x in tables)
