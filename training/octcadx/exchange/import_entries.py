"""What an import knows about each scan, and how it is written to the study in one transaction."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Self

from octcadx.errors import UserError
from octcadx.imaging.grid import PatchWindow
from octcadx.language import tr, tr_noop
from octcadx.scans.names import ScanIdentity, parse_scan_name
from octcadx.scans.reading import files_of
from octcadx.scans.volume import Volume
from octcadx.study import patients, scan_edits
from octcadx.study.database import timestamp
from octcadx.study.exams.visits import assign_to_exam
from octcadx.study.frame_hashes import FrameHashes, write_frame_hashes
from octcadx.study.history import ActionKind
from octcadx.study.labels import LabelChange, write_answers
from octcadx.study.pathology import scan_pathology, write_scan_pathology
from octcadx.study.patients import Split, patient_key
from octcadx.study.settings import NON_CLASSES
from octcadx.study.study import Study
from octcadx.tables.reading import table_errors_at
from octcadx.text import normalise_name


@dataclass(frozen=True)
class ScanMetadata:
    """What a person stated about the scan at a path. None means that nothing was stated."""

    path: Path
    origin: str
    """Where it was stated, for messages: a table's line, or the path itself."""
    patient: str | None = None
    label: str | None = None
    clock: int | None = None
    site: str | None = None
    split: Split | None = None
    day: date | None = None


@dataclass(frozen=True)
class ImportEntry:
    """A scan that has been read and is ready to be written to the study."""

    metadata: ScanMetadata
    digest: str
    shape: tuple[int, ...]
    synthetic: bool
    taken: str
    """When the scan's file was written."""
    frame_hashes: FrameHashes
    header_patient: str | None = None
    header_day: date | None = None
    issuer: str | None = None
    arrived: int | None = None
    """See `Scan.arrived`. None stands for the moment of the import."""
    kept: Path | None = None
    """The path of the study's own copy of the file."""
    fallback_patient: str | None = None
    """The patient to use if nothing names one, so that the scan can have a split."""

    @classmethod
    def of(cls, metadata: ScanMetadata, volume: Volume) -> Self:
        modified = max(file.stat().st_mtime for file in files_of(metadata.path))
        written = timestamp(datetime.fromtimestamp(modified, UTC))
        return cls(
            metadata,
            digest=volume.digest,
            shape=volume.frames.shape,
            synthetic=volume.synthetic,
            taken=written,
            frame_hashes=FrameHashes.of(volume),
            header_patient=volume.patient,
            header_day=volume.day,
            issuer=volume.issuer,
        )

    def guess_identity(self, study: Study) -> ScanIdentity:
        """Guess the patient and clock position from the file names, or else from the header."""
        path, patterns = self.metadata.path, study.settings.name_patterns
        named = parse_scan_name(path, patterns)
        if named.patient is None and patterns and path.is_dir():
            with suppress(UserError):  # the folder has gone since it was read
                named = parse_scan_name(files_of(path)[0], patterns)
        with_issuer = f"{named.patient}@{self.issuer}"
        if normalise_name(with_issuer) == normalise_name(self.header_patient or ""):
            named = named._replace(patient=None)  # the header's ID also names the issuer
        return named._replace(patient=named.patient or self.header_patient or self.fallback_patient)


def write_entries(
    study: Study, entries: Sequence[ImportEntry], unreadable: Sequence[ScanMetadata] = ()
) -> tuple[list[int], int]:
    """Write the entries in one transaction. Returns each entry's scan ID, and how many are new.

    `unreadable` has the rows whose files could not be read. They still set their patients' splits.
    """
    _refuse_contradictions(entries)
    with study.database.transaction() as sql:
        before = scan_edits.count_scans(sql)
        action = study.database.record(sql, ActionKind.IMPORT_SCANS, files=len(entries))
        entries = [_with_issued_id(sql, entry) for entry in entries]
        scans, strata = [], dict[str, int]()
        for metadata in unreadable:
            if metadata.patient and metadata.split:
                with table_errors_at(metadata.origin):
                    patients.set_and_lock_split(sql, metadata.patient, metadata.split)
        for entry in entries:
            if entry.metadata.split:
                with table_errors_at(entry.metadata.origin):
                    patients.set_and_lock_split(
                        sql, _patient_for_split(study, sql, entry), entry.metadata.split
                    )
        for entry in entries:
            with table_errors_at(entry.metadata.origin):
                scan, patient = _write_scan(study, sql, action, entry)
                _write_label(study, sql, action, scan, entry)
            scans.append(scan)
            if patient:
                strata[patient] = max(
                    strata.get(patient, -1), study.settings.severity(entry.metadata.label)
                )
        patients.assign_splits(sql, strata)
        patients.delete_patients_without_scans(sql)
        return scans, scan_edits.count_scans(sql) - before


def _with_issued_id(sql: sqlite3.Connection, entry: ImportEntry) -> ImportEntry:
    if not (entry.header_patient and entry.issuer):
        return entry
    issued = patients.issued_id(sql, entry.header_patient, entry.issuer)
    return replace(entry, header_patient=issued)


def _refuse_contradictions(entries: Sequence[ImportEntry]) -> None:
    """Refuse entries that have the same pixels but a different patient, label, clock or day."""
    first: dict[tuple[str, str], ScanMetadata] = {}
    for entry in entries:
        for field in ("patient", "label", "clock", "day"):
            if (value := getattr(entry.metadata, field)) is None:
                continue
            earlier = first.setdefault((entry.digest, field), entry.metadata)
            other = getattr(earlier, field)
            if normalise_name(str(other)) != normalise_name(str(value)):
                message = tr_noop(
                    "the same scan is listed twice: its {field} is {value} here, but {other} "
                    "in {origin}"
                )
                with table_errors_at(entry.metadata.origin):
                    raise UserError(
                        tr(message, field=field, value=value, other=other, origin=earlier.origin)
                    )


def _patient_for_split(study: Study, sql: sqlite3.Connection, entry: ImportEntry) -> str:
    known = scan_edits.patient_of_digest(sql, entry.digest)
    if name := entry.metadata.patient or known or entry.guess_identity(study).patient:
        return name
    raise UserError(tr("a row that is marked train or test also needs a patient ID"))


def _write_scan(
    study: Study, sql: sqlite3.Connection, action: int, entry: ImportEntry
) -> tuple[int, str | None]:
    """Write one scan. Returns its ID, and the patient if this entry assigned one."""
    metadata, guess = entry.metadata, entry.guess_identity(study)
    scan = scan_edits.add_scan(
        sql,
        action,
        digest=entry.digest,
        frames=entry.shape[0],
        synthetic=entry.synthetic,
        taken=entry.taken,
        arrived=action - 1 if entry.arrived is None else entry.arrived,
        folder=study.scans.stored_form(metadata.path.parent),
    )
    write_frame_hashes(sql, scan.id, entry.frame_hashes)
    patient = metadata.patient or (None if scan.patient_key else guess.patient)
    if patient:
        if scan.patient_stated and scan.patient_key != patient_key(patient):
            message = tr_noop(
                "the patient is {patient}, but the study already has this scan under patient "
                "{known}"
            )
            raise UserError(tr(message, patient=patient, known=scan.patient_key))
        scan_edits.assign_patient(sql, scan.id, patient, stated=metadata.patient is not None)
    scan_edits.merge_details(
        sql,
        scan.id,
        clock=metadata.clock,
        guessed_clock=guess.clock,
        site=metadata.site,
        synthetic=entry.synthetic,
        header_patient=entry.header_patient,
    )
    paths = [study.scans.stored_form(path) for path in (metadata.path, entry.kept) if path]
    scan_edits.add_locations(sql, scan.id, paths)
    if metadata.day:
        scan_edits.mark_day_stated(sql, scan.id)
    if not (study.settings.is_patch(entry.shape[0]) or scan.is_incomplete):
        assign_to_exam(sql, scan.id, metadata.day or (entry.header_day if scan.is_new else None))
    return scan.id, patient


def _write_label(
    study: Study, sql: sqlite3.Connection, action: int, scan: int, entry: ImportEntry
) -> None:
    label, (frames, rows, columns) = entry.metadata.label, entry.shape
    if label is None:
        return
    if study.settings.is_patch(frames):
        write_answers(sql, action, [LabelChange(scan, PatchWindow(0, 0, 0, rows, columns), label)])
        return
    # Lesions are local, so a volume's label says nothing of any one patch.
    if label in NON_CLASSES:
        raise UserError(
            tr(
                "the label of a whole volume must be a diagnosis, and '{label}' is not a diagnosis",
                label=label,
            )
        )
    if (old := scan_pathology(sql, scan)) not in (None, label):
        study.database.record(sql, ActionKind.CORRECT_PATHOLOGY, scan=scan, was=old, now=label)
    write_scan_pathology(sql, action, scan, label)
