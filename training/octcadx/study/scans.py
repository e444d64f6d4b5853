"""The study's scans. They stay where they are, read-only, and are known by their pixels."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

from more_itertools import unique_everseen

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.scans.reading import read_volume
from octcadx.scans.volume import Volume
from octcadx.study import patients
from octcadx.study.database import Database
from octcadx.study.exams.visits import file_under_exam
from octcadx.study.history import ActionKind

_FOLDERS_UP = 3
_SELECT = """
    SELECT scans.id, digest,
        (SELECT path FROM locations WHERE scan = scans.id ORDER BY id DESC LIMIT 1),
        frames, synthetic, patient_stated, once_test, patients.name, split, scans.clock, site,
        coalesce(
            (SELECT diagnosis FROM scan_diagnoses WHERE scan = scans.id),
            (SELECT diagnosis FROM place_diagnoses WHERE exam = scans.exam AND clock = scans.clock)
        ),
        scans.exam, day, exams.model, taken, frame_prints, header_patient, arrived
    FROM scans LEFT JOIN patients ON scans.patient = key LEFT JOIN exams ON scans.exam = exams.id
"""
_WHOLE_SCANS = f"{_SELECT} WHERE completed_by IS NULL ORDER BY scans.id"


@dataclass(frozen=True)
class Scan:
    id: int
    digest: str
    location: tuple[Path, str]
    """The study's folder, and the path as it is stored."""
    frames: int
    synthetic: bool
    patient_stated: bool
    once_test: bool
    patient: str | None
    split: patients.Split | None
    clock: int | None
    site: str | None
    pathology: str | None
    """Its own, or that of a biopsy at its place, whichever was given last."""
    exam: int | None
    day: str | None
    signed_with: int | None
    """The model that its exam was signed with."""
    taken: str
    prints: str | None
    """Of its frames, with spaces between; None if an earlier format did not note them."""
    header_patient: str | None = None
    arrived: int = 0
    """The last action in the history when its file was first seen."""

    def __hash__(self) -> int:
        return self.id

    @property
    def path(self) -> Path:
        """Made when it is asked for, since that is most of the cost of listing a large study."""
        return Path(*self.location)

    @property
    def order(self) -> tuple[int, str, int]:
        """Sorts the earliest first. A device's clock decides only among scans that came at once."""
        return self.arrived, self.taken, self.id

    @property
    def owner(self) -> str:
        """What scans are grouped by: one with no patient stands alone."""
        return self.patient or self.digest


class ScanRepository:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.file.parent

    def all(self) -> list[Scan]:
        return [self._scan(row) for row in self._database.rows(_WHOLE_SCANS)]

    def first(self) -> Scan | None:
        return next(map(self._scan, self._database.rows(f"{_WHOLE_SCANS} LIMIT 1")), None)

    def get(self, scan_id: int) -> Scan:
        return self._scan(self._database.rows(f"{_SELECT} WHERE scans.id = ?", scan_id)[0])

    def of_exam(self, exam_id: int) -> list[Scan]:
        rows = self._database.rows(f"{_SELECT} WHERE scans.exam = ? ORDER BY scans.id", exam_id)
        return [self._scan(row) for row in rows]

    def with_digest(self, digest: str) -> Scan | None:
        rows = self._database.rows(f"{_SELECT} WHERE digest = ?", digest)
        return self._scan(rows[0]) if rows else None

    def read(self, scan: Scan) -> Volume:
        """The scan's pixels, from any place where they still are."""
        query = "SELECT path FROM locations WHERE scan = ? ORDER BY id DESC"
        known, faults = [stored for (stored,) in self._database.rows(query, scan.id)], []
        for path in unique_everseen(chain(map(self._folder.joinpath, known), self._nearby(known))):
            try:
                volume = read_volume(path)
            except UserError as error:
                faults.append(str(error))
                continue
            if volume.digest == scan.digest:
                if self.stored_form(path) not in known:
                    with suppress(UserError):  # the study may be read-only
                        self._note_place(scan.id, path)
                return volume
            faults.append(tr("{path}: it has changed since it was imported.", path=path))
        raise UserError(
            tr(
                "{fault} Its labels are kept: import the scan from where it is now.",
                fault=faults[0],
            )
        )

    def correct(
        self, scan_id: int, patient: str, clock: int | None, day: date | None = None
    ) -> Scan:
        """A person's correction of a scan's patient, clock position and, if given, day."""
        self.correct_many({scan_id: clock}, patient, day)
        return self.get(scan_id)

    def correct_many(
        self, clocks: Mapping[int, int | None], patient: str, day: date | None = None
    ) -> None:
        """`clocks` has each scan's position."""
        name = patient.strip()
        if not name or not {None, *range(1, 13)}.issuperset(clocks.values()):
            raise UserError(tr("A scan needs a patient, and its clock position is 1 to 12."))
        query = """SELECT scans.patient, clock, exam, day
            FROM scans LEFT JOIN exams ON exam = exams.id WHERE scans.id = ?"""
        with self._database.transaction() as sql:
            for scan_id, clock in clocks.items():
                *was, exam, was_day = sql.execute(query, (scan_id,)).fetchone()
                now = name, clock, day and day.isoformat()
                self._database.record(
                    sql, ActionKind.CORRECT_SCAN, scan=scan_id, was=was, exam=exam, now=now
                )
                give_patient(sql, scan_id, name, stated=True)
                sql.execute("UPDATE scans SET clock = ? WHERE id = ?", (clock, scan_id))
                if exam:
                    file_under_exam(sql, scan_id, day)
                if day and day.isoformat() != was_day:
                    sql.execute("UPDATE scans SET day_stated = 1 WHERE id = ?", (scan_id,))
            patients.draw_splits(sql, {name: 0})
            patients.forget_patients_without_scans(sql)

    def stored_form(self, path: Path) -> str:
        """Relative if inside the study, so that the folder can move with its scans."""
        inside = path.is_relative_to(self._folder)
        return (path.relative_to(self._folder) if inside else path).as_posix()

    def _nearby(self, known: list[str]) -> Iterator[Path]:
        """Where a scan would be if it had been copied along with the study, from any system."""
        for parts in (stored.split("/") for stored in known):
            for folder in (self._folder, *self._folder.parents[:_FOLDERS_UP]):
                tails = (folder.joinpath(*parts[start:]) for start in range(1, len(parts)))
                yield from filter(os.path.exists, tails)

    def _note_place(self, scan: int, path: Path) -> None:
        with self._database.transaction() as sql:
            row = scan, self.stored_form(path)
            sql.execute("INSERT OR IGNORE INTO locations (scan, path) VALUES (?, ?)", row)

    def _scan(self, row: Any) -> Scan:
        number, digest, path, frames, synthetic, stated, once_test, *rest = row
        flags = bool(synthetic), bool(stated), bool(once_test)
        return Scan(number, digest, (self._folder, path), frames, *flags, *rest)


def give_patient(sql: sqlite3.Connection, scan_id: int, name: str, stated: bool) -> None:
    """If a run may have used the scan and `name` is new, she takes the side that it was on."""
    key = patients.patient_key(name)
    was, side, used = sql.execute(
        """SELECT key, coalesce(split, 'train'),
            coalesce(settled, added < (SELECT max(action) FROM runs))
        FROM scans LEFT JOIN patients ON patient = key WHERE scans.id = ?""",
        (scan_id,),
    ).fetchone()
    if used:
        sql.execute("INSERT OR IGNORE INTO patients VALUES (?, ?, ?, 0, 1)", (key, name, side))
    patients.add_patient(sql, name)
    sql.execute(
        "UPDATE scans SET patient = ?, patient_stated = ?, once_test = once_test OR ? WHERE id = ?",
        (key, stated, bool(used and side == "test" and was != key), scan_id),
    )
