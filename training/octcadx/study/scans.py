"""The study's scans. Their files stay where they are, and are identified by their pixels."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

from more_itertools import map_reduce, unique_everseen

from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.scans.reading import read_volume
from octcadx.scans.volume import Volume
from octcadx.study import patients
from octcadx.study.database import Database
from octcadx.study.exams.visits import assign_to_exam
from octcadx.study.history import ActionKind
from octcadx.study.scan_edits import assign_patient, mark_day_stated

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
_COMPLETE_SCANS = f"{_SELECT} WHERE completed_by IS NULL ORDER BY scans.id"


@dataclass(frozen=True)
class Scan:
    """What the study knows about one scan. `ScanRepository.read` gives its pixels."""

    id: int
    digest: str
    """A hash of the scan's pixels."""
    location: tuple[Path, str]
    """The study's folder, and the path as it is stored."""
    frames: int
    synthetic: bool
    patient_stated: bool
    """Whether a person named the patient. If not, the file's name or header did."""
    once_test: bool
    """Whether the scan once belonged to a locked test patient."""
    patient: str | None
    split: patients.Split | None
    clock: int | None
    site: str | None
    pathology: str | None
    """The scan's own diagnosis or a biopsy at its clock position, whichever was entered last."""
    exam: int | None
    day: str | None
    signed_with: int | None
    """The ID of the model that the scan's exam was signed with."""
    taken: str
    """When the scan's file was written."""
    frame_hashes: str | None
    """The hashes of the frames, separated by spaces. None if they have not been computed yet."""
    header_patient: str | None = None
    arrived: int = 0
    """The last action in the history when the scan's file was first seen."""

    def __hash__(self) -> int:
        return self.id

    @property
    def path(self) -> Path:
        """The latest path. It is built on demand, which keeps listing a large study fast."""
        return Path(*self.location)

    @property
    def order(self) -> tuple[int, str, int]:
        """A sort key, earliest first. File times only order the scans that arrived together."""
        return self.arrived, self.taken, self.id

    @property
    def patient_or_digest(self) -> str:
        """The patient, or the digest if there is none, so that the scan is a group of its own."""
        return self.patient or self.digest


class ScanRepository:
    """Lists, reads and corrects the study's scans."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.file.parent

    def all(self) -> list[Scan]:
        """All scans, except incomplete ones that a complete scan has replaced."""
        return [self._scan(row) for row in self._database.rows(_COMPLETE_SCANS)]

    def by_id(self) -> dict[int, Scan]:
        """Every scan that a label may refer to, including those that `all` leaves out."""
        return {scan.id: scan for scan in map(self._scan, self._database.rows(_SELECT))}

    def first(self) -> Scan | None:
        return next(map(self._scan, self._database.rows(f"{_COMPLETE_SCANS} LIMIT 1")), None)

    def get(self, scan_id: int) -> Scan:
        return self._scan(self._database.rows(f"{_SELECT} WHERE scans.id = ?", scan_id)[0])

    def of_exam(self, exam_id: int) -> list[Scan]:
        rows = self._database.rows(f"{_SELECT} WHERE scans.exam = ? ORDER BY scans.id", exam_id)
        return [self._scan(row) for row in rows]

    def with_digest(self, digest: str) -> Scan | None:
        rows = self._database.rows(f"{_SELECT} WHERE digest = ?", digest)
        return self._scan(rows[0]) if rows else None

    def all_locations(self) -> set[tuple[str, str]]:
        """The digest and the stored path of every file that has been imported."""
        query = "SELECT digest, path FROM locations JOIN scans ON scan = scans.id"
        return set(self._database.rows(query))

    def with_several_paths(self) -> dict[int, list[Path]]:
        """The paths of each scan that has been seen at more than one, by scan ID."""
        query = """SELECT scan, path FROM locations
            WHERE scan IN (SELECT scan FROM locations GROUP BY scan HAVING count(*) > 1)"""
        rows = self._database.rows(query)
        return map_reduce(rows, lambda row: row[0], lambda row: self._folder / row[1])

    def read(self, scan: Scan) -> Volume:
        """Read a scan's pixels from any known or nearby path that still has them."""
        query = "SELECT path FROM locations WHERE scan = ? ORDER BY id DESC"
        known, errors = [stored for (stored,) in self._database.rows(query, scan.id)], []
        for path in unique_everseen(chain(map(self._folder.joinpath, known), self._nearby(known))):
            try:
                volume = read_volume(path)
            except UserError as error:
                errors.append(str(error))
                continue
            if volume.digest == scan.digest:
                if self.stored_form(path) not in known:
                    with suppress(UserError):  # the study may be read-only
                        self._add_location(scan.id, path)
                return volume
            errors.append(tr("{path}: this file has changed since it was imported.", path=path))
        message = tr_noop(
            "{error} The scan's labels are kept. Import the scan again from its current location."
        )
        raise UserError(tr(message, error=errors[0]))

    def correct(
        self, scan_id: int, patient: str, clock: int | None, day: date | None = None
    ) -> Scan:
        """Correct a scan's patient, its clock position and, if one is given, its day."""
        self.correct_many({scan_id: clock}, patient, day)
        return self.get(scan_id)

    def correct_many(
        self, clocks: Mapping[int, int | None], patient: str, day: date | None = None
    ) -> None:
        """Correct several scans in one transaction. `clocks` gives each scan's clock position."""
        name = patient.strip()
        if not name or not {None, *range(1, 13)}.issuperset(clocks.values()):
            raise UserError(tr("Enter a patient ID. A clock position must be from 1 to 12."))
        query = """SELECT scans.patient, clock, exam, day
            FROM scans LEFT JOIN exams ON exam = exams.id WHERE scans.id = ?"""
        with self._database.transaction() as sql:
            for scan_id, clock in clocks.items():
                *old, exam, old_day = sql.execute(query, (scan_id,)).fetchone()
                new = name, clock, day and day.isoformat()
                self._database.record(
                    sql, ActionKind.CORRECT_SCAN, scan=scan_id, was=old, exam=exam, now=new
                )
                assign_patient(sql, scan_id, name, stated=True)
                sql.execute("UPDATE scans SET clock = ? WHERE id = ?", (clock, scan_id))
                if exam:
                    assign_to_exam(sql, scan_id, day)
                if day and day.isoformat() != old_day:
                    mark_day_stated(sql, scan_id)
            patients.assign_splits(sql, {name: 0})
            patients.delete_patients_without_scans(sql)

    def stored_form(self, path: Path) -> str:
        """A path as it is stored: relative if inside the study, so that the folder can be moved."""
        inside = path.is_relative_to(self._folder)
        return (path.relative_to(self._folder) if inside else path).as_posix()

    def _nearby(self, known: list[str]) -> Iterator[Path]:
        """Existing paths where a scan would be if it had been copied along with the study."""
        for parts in (stored.split("/") for stored in known):
            for folder in (self._folder, *self._folder.parents[:_FOLDERS_UP]):
                tails = (folder.joinpath(*parts[start:]) for start in range(1, len(parts)))
                yield from filter(os.path.exists, tails)

    def _add_location(self, scan: int, path: Path) -> None:
        with self._database.transaction() as sql:
            row = scan, self.stored_form(path)
            sql.execute("INSERT OR IGNORE INTO locations (scan, path) VALUES (?, ?)", row)

    def _scan(self, row: Any) -> Scan:
        scan_id, digest, path, frames, synthetic, stated, once_test, *rest = row
        flags = bool(synthetic), bool(stated), bool(once_test)
        return Scan(scan_id, digest, (self._folder, path), frames, *flags, *rest)
