"""What an import says about each scan, and how it is written to the study in one transaction."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Self

from octcadx.errors import UserError
from octcadx.imaging.grid import PatchWindow
from octcadx.language import tr
from octcadx.scans.names import ScanIdentity, identify
from octcadx.scans.reading import files_of
from octcadx.scans.volume import Volume
from octcadx.splits.duplicates import FrameHashes, frame_hashes, store_frame_hashes
from octcadx.study import patients
from octcadx.study.database import timestamp
from octcadx.study.exams.visits import file_under_exam
from octcadx.study.history import ActionKind
from octcadx.study.labels import LabelChange, write_answers
from octcadx.study.patients import Split, patient_key
from octcadx.study.scans import give_patient
from octcadx.study.settings import NON_CLASSES
from octcadx.study.study import Study
from octcadx.tables.reading import refusing
from octcadx.text import normalise_name


@dataclass(frozen=True)
class ScanMetadata:
    """What a person stated about the scan at a path. None states nothing."""

    path: Path
    origin: str
    patient: str | None = None
    label: str | None = None
    clock: int | None = None
    site: str | None = None
    split: Split | None = None
    day: date | None = None


@dataclass(frozen=True)
class ImportEntry:
    claim: ScanMetadata
    digest: str
    shape: tuple[int, ...]
    synthetic: bool
    taken: str
    """When its file was written."""
    prints: FrameHashes
    header_patient: str | None = None
    header_day: date | None = None
    issuer: str | None = None
    arrived: int | None = None
    """As a scan's. None stands for the moment of the import."""
    kept: Path | None = None
    """The study's own copy."""
    stand_in: str | None = None
    """Its patient if nothing names one, so that it can have a split."""

    @classmethod
    def of(cls, claim: ScanMetadata, volume: Volume) -> Self:
        modified = max(file.stat().st_mtime for file in files_of(claim.path))
        written = timestamp(datetime.fromtimestamp(modified, UTC))
        about = volume.synthetic, written, frame_hashes(volume), volume.patient, volume.day
        return cls(claim, volume.digest, volume.frames.shape, *about, volume.issuer)

    def guess(self, study: Study) -> ScanIdentity:
        """From its name, or its first frame's, or else from its header."""
        path, patterns = self.claim.path, study.settings.name_patterns
        named = identify(path, patterns)
        if named.patient is None and patterns and path.is_dir():
            with suppress(UserError):  # it has gone since it was read
                named = identify(files_of(path)[0], patterns)
        if normalise_name(f"{named.patient}@{self.issuer}") == normalise_name(
            self.header_patient or ""
        ):
            named = named._replace(patient=None)  # the header says whose id it is
        return named._replace(patient=named.patient or self.header_patient or self.stand_in)


def write_entries(
    study: Study, entries: Sequence[ImportEntry], unread: Sequence[ScanMetadata] = ()
) -> tuple[list[int], int]:
    """Returns each entry's scan, and how many are new. An `unread` row still gives its side."""
    _refuse_contradictions(entries)
    with study.database.transaction() as sql:
        before = sql.execute("SELECT count(*) FROM scans").fetchone()[0]
        action = study.database.record(sql, ActionKind.IMPORT_SCANS, files=len(entries))
        entries = [_with_issued_id(sql, entry) for entry in entries]
        scans, strata = [], dict[str, int]()
        for claim in unread:
            if claim.patient and claim.split:
                with refusing(claim.origin):
                    patients.state_split(sql, claim.patient, claim.split)
        for entry in entries:
            if entry.claim.split:
                with refusing(entry.claim.origin):
                    patients.state_split(sql, _patient(study, sql, entry), entry.claim.split)
        for entry in entries:
            with refusing(entry.claim.origin):
                scan, patient = _write_scan(study, sql, action, entry)
                _write_label(study, sql, action, scan, entry)
            scans.append(scan)
            if patient:
                strata[patient] = max(
                    strata.get(patient, -1), study.settings.gravity(entry.claim.label)
                )
        patients.draw_splits(sql, strata)
        patients.forget_patients_without_scans(sql)
        return scans, sql.execute("SELECT count(*) FROM scans").fetchone()[0] - before


def _with_issued_id(sql: sqlite3.Connection, entry: ImportEntry) -> ImportEntry:
    if not (entry.header_patient and entry.issuer):
        return entry
    issued = patients.issued_id(sql, entry.header_patient, entry.issuer)
    return replace(entry, header_patient=issued)


def _refuse_contradictions(entries: Sequence[ImportEntry]) -> None:
    first: dict[tuple[str, str], ScanMetadata] = {}
    for entry in entries:
        for field in ("patient", "label", "clock", "day"):
            if (value := getattr(entry.claim, field)) is None:
                continue
            earlier = first.setdefault((entry.digest, field), entry.claim)
            with refusing(entry.claim.origin):
                if normalise_name(str(other := getattr(earlier, field))) != normalise_name(
                    str(value)
                ):
                    raise UserError(
                        tr(
                            "the {field} is {value}, "
                            "but the same pixels have the {field} {other} in {origin}",
                            field=field,
                            value=value,
                            other=other,
                            origin=earlier.origin,
                        )
                    )


def _patient(study: Study, sql: sqlite3.Connection, entry: ImportEntry) -> str:
    query = "SELECT name FROM scans JOIN patients ON patient = key WHERE digest = ?"
    (known,) = sql.execute(query, (entry.digest,)).fetchone() or (None,)
    if name := entry.claim.patient or known or entry.guess(study).patient:
        return name
    raise UserError(tr("a split needs a patient"))


def _write_scan(
    study: Study, sql: sqlite3.Connection, action: int, entry: ImportEntry
) -> tuple[int, str | None]:
    """Returns the scan, and the patient if this entry gave it one."""
    claim, guess = entry.claim, entry.guess(study)
    arrived = action - 1 if entry.arrived is None else entry.arrived
    folder = study.scans.stored_form(claim.path.parent)
    is_new = sql.execute(
        "INSERT OR IGNORE INTO scans (digest, frames, synthetic, added, taken, arrived, folder) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        (entry.digest, entry.shape[0], entry.synthetic, action, entry.taken, arrived, folder),
    ).rowcount
    scan, known, stated, completed_by = sql.execute(
        "SELECT id, patient, patient_stated, completed_by FROM scans WHERE digest = ?",
        (entry.digest,),
    ).fetchone()
    store_frame_hashes(sql, scan, entry.prints)
    patient = claim.patient or (None if known else guess.patient)
    if patient:
        if stated and known != patient_key(patient):
            raise UserError(
                tr(
                    "the patient is {patient}, but the study has these pixels as {known}'s",
                    patient=patient,
                    known=known,
                )
            )
        give_patient(sql, scan, patient, stated=claim.patient is not None)
    sql.execute(
        "UPDATE scans SET clock = coalesce(?, clock, ?), site = coalesce(?, site), "
        "synthetic = max(synthetic, ?), header_patient = coalesce(header_patient, ?) WHERE id = ?",
        (claim.clock, guess.clock, claim.site, entry.synthetic, entry.header_patient, scan),
    )
    sql.executemany(
        "INSERT OR REPLACE INTO locations (scan, path) VALUES (?, ?)",
        [(scan, study.scans.stored_form(path)) for path in (claim.path, entry.kept) if path],
    )
    if claim.day:
        sql.execute("UPDATE scans SET day_stated = 1 WHERE id = ?", (scan,))
    if not (study.settings.is_patch(entry.shape[0]) or completed_by):
        file_under_exam(sql, scan, claim.day or (entry.header_day if is_new else None))
    return scan, patient


def _write_label(
    study: Study, sql: sqlite3.Connection, action: int, scan: int, entry: ImportEntry
) -> None:
    label, (frames, rows, columns) = entry.claim.label, entry.shape
    if label is None:
        return
    if study.settings.is_patch(frames):
        write_answers(sql, action, [LabelChange(scan, PatchWindow(0, 0, 0, rows, columns), label)])
        return
    # Lesions are local, so a volume's label says nothing of any one patch.
    if label in NON_CLASSES:
        raise UserError(
            tr("a volume's label is its pathology, which cannot be '{label}'", label=label)
        )
    was = sql.execute("SELECT diagnosis FROM pathology WHERE scan = ?", (scan,)).fetchone()
    if was and was[0] != label:
        study.database.record(sql, ActionKind.CORRECT_PATHOLOGY, scan=scan, was=was[0], now=label)
    sql.execute("INSERT OR REPLACE INTO pathology VALUES (?, ?, ?)", (scan, label, action))
