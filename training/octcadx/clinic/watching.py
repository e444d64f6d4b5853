"""The device's export folder. It is polled, since network shares send no events."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from octcadx.clinic.words import place
from octcadx.diagnosis.finding import quality_finding
from octcadx.errors import UserError, describe
from octcadx.language import tr
from octcadx.scans.files import format_of
from octcadx.scans.names import identify
from octcadx.scans.reading import read_volume
from octcadx.scans.volume import Volume
from octcadx.study.database import timestamp
from octcadx.study.entries import Claim, Entry, write_entries
from octcadx.study.findings import QUALITY_ALONE
from octcadx.study.study import Study
from octcadx.study.visits import replace_in_exam

STILL_SECONDS = 1.0
PATIENCE_SECONDS = 20.0
"""How long a file that is cut short, or has fewer frames than the last, may yet grow."""
# A preview beside a scan has the scan's name, and would take its sector.
_PASSED_OVER = (None, "picture")


class Stamp(NamedTuple):
    size: int
    modified: int


@dataclass
class _Waiting:
    stamp: Stamp
    since: float
    due: float
    told: bool = False


def watched_folder(study: Study) -> Path | None:
    rows = study.database.rows("SELECT folder FROM watched")
    return study.folder / rows[0][0] if rows else None


def watch(study: Study, folder: str | os.PathLike[str] | None) -> None:
    """From now on the study takes in this folder's scans. None ends that."""
    chosen = None if folder is None else Path(folder).resolve()
    if chosen and not chosen.is_dir():
        raise UserError(tr("{path}: there is no such folder.", path=chosen))
    with study.database.transaction() as sql:
        study.database.record(sql, "watch", folder=chosen and str(chosen))
        sql.execute("DELETE FROM watched")
        if chosen:
            sql.execute("INSERT INTO watched VALUES (?)", (study.scans.stored_form(chosen),))


class Watcher:
    def __init__(self, study: Study) -> None:
        self._study = study
        rows = study.database.rows("SELECT path, size, modified FROM arrivals")
        self._known = {str(study.folder / path): Stamp(*stamp) for path, *stamp in rows}
        self._waiting: dict[str, _Waiting] = {}

    @property
    def waiting(self) -> int:
        """Files that may still be being written."""
        return sum(not waiting.told for waiting in self._waiting.values())

    def look(self, folder: Path) -> None:
        now, waiting = time.monotonic(), {}
        for path, stamp in _stamps(str(folder)):
            if self._known.get(path) != stamp:
                was = self._waiting.get(path)
                still = was if was and was.stamp == stamp else None
                waiting[path] = still or _Waiting(stamp, now, now + STILL_SECONDS)
        self._waiting = waiting

    def ready(self) -> list[Path]:
        """The newest first, so that today's patient does not wait for an archive."""
        now = time.monotonic()
        due = [(w.stamp.modified, path) for path, w in self._waiting.items() if w.due <= now]
        return [Path(path) for _, path in sorted(due, reverse=True)]

    def take(self, path: Path) -> int | None:
        """Import a file that is ready, and return its scan; None if it is to be waited for."""
        waiting = self._waiting[str(path)]
        patient = time.monotonic() < waiting.since + PATIENCE_SECONDS
        # A lock may end with no change to the file, so a failure is tried again.
        waiting.due = time.monotonic() + (STILL_SECONDS if patient else PATIENCE_SECONDS)
        try:
            volume = read_volume(path)
            if len(volume.frames) == 1 and format_of(path) == "dicom":
                words = tr("{path}: one DICOM slice, where a whole volume is needed.", path=path)
                raise UserError(words)
            entry, unchanged = Entry.of(Claim(path, str(path)), volume), _stamp(path)
        except (UserError, OSError) as error:
            if patient or waiting.told:
                return None
            waiting.told = True
            words = tr("{fault} Export it again, or scan again.", fault=describe(error))
            raise UserError(words) from error
        if unchanged != waiting.stamp or (patient and len(volume.frames) < self._usual_frames()):
            return None
        return self._import(entry, volume, waiting.stamp)

    def _usual_frames(self) -> int:
        query = "SELECT frames FROM arrivals JOIN scans ON scan = id ORDER BY time DESC LIMIT 1"
        return next((frames for (frames,) in self._study.database.rows(query)), 0)

    def _import(self, entry: Entry, volume: Volume, stamp: Stamp) -> int:
        study, path = self._study, entry.claim.path
        stored, twin = study.scans.stored_form(path), study.scans.with_digest(volume.digest)
        study.findings.store(
            QUALITY_ALONE, volume.digest, quality_finding(study.settings.grid(volume))
        )
        query = "SELECT id, frames, digest FROM scans JOIN arrivals ON scan = id WHERE path = ?"
        earlier = study.database.rows(query, stored)
        (scan,), _ = write_entries(study, [entry])
        with study.database.transaction() as sql:
            for part, frames, digest in earlier:
                if part != scan and Volume(volume.frames[:frames]).digest == digest:
                    study.database.record(sql, "completed", scan=part, now=scan)
                    replace_in_exam(sql, part, scan)
            row = stored, *stamp, scan, timestamp(datetime.now(UTC))
            sql.execute("INSERT OR REPLACE INTO arrivals VALUES (?, ?, ?, ?, ?)", row)
        self._known[str(path)] = self._waiting.pop(str(path)).stamp
        patterns = study.settings.name_patterns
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


def _stamp(file: Path | os.DirEntry[str]) -> Stamp:
    # Not a listing's own figures: on Windows they lag behind a file that is open.
    status = os.stat(file)  # noqa: PTH116
    return Stamp(status.st_size, status.st_mtime_ns)


def _stamps(folder: str, top: bool = True) -> Iterator[tuple[str, Stamp]]:
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(".")]
    except OSError:
        if top:
            raise
        return  # such as a drive's recycle bin
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _stamps(entry.path, top=False)
        elif entry.is_file() and format_of(Path(entry.path)) not in _PASSED_OVER:
            with suppress(OSError):  # it has just been renamed
                yield entry.path, _stamp(entry)
