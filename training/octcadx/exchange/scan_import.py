"""Bringing scans, and tables of them, into a study."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from octcadx.errors import UserError, describe_error
from octcadx.exchange.folder_splits import with_folder_splits
from octcadx.exchange.import_entries import ImportEntry, ScanMetadata, write_entries
from octcadx.imaging.threads import prefetch
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.finding import Paths, as_paths, find_scans
from octcadx.scans.reading import read_volume
from octcadx.splits.duplicates import duplicate_pairs
from octcadx.study.study import Study
from octcadx.tables import cells
from octcadx.tables.reading import TableRow, read_table, refusing, unread_columns
from octcadx.tables.synonyms import meant_by

_READERS = 2
_COLUMNS = ("path", "patient", "label", "clock", "site", "split", "date")
_LABEL_COLUMNS = ("label", "pathology", "diagnosis")


@dataclass
class ImportResult:
    scans: list[int] = field(default_factory=list)
    """The scans that the import named, new or known, in its order."""
    added: int = 0
    labels: int = 0
    failures: list[str] = field(default_factory=list)
    """One message for each file that could not be read."""
    notes: list[str] = field(default_factory=list)


def import_scans(
    study: Study, paths: Paths, progress: ProgressCallback = no_progress
) -> ImportResult:
    """Import scans, or folders of them. A ready-cut patch takes its class folder's label."""
    settings, result, claims = study.settings, ImportResult(), []
    for path in (given := as_paths(paths)):
        try:
            found = list(find_scans(path.resolve(), settings.name_patterns, settings.ready_cut))
        except OSError as error:
            result.failures.append(describe_error(error))
            continue
        if not found:
            result.failures.append(tr("{path}: the folder holds no scans.", path=path))
        claims += [ScanMetadata(scan, str(scan)) for scan in found]
    entries = _read(claims, result, progress)
    for entry in entries:
        if entry.claim.path.is_dir():
            result.notes.append(
                tr(
                    "{path}: read as one volume of {count} frames.",
                    path=entry.claim.path,
                    count=entry.shape[0],
                )
            )
    if settings.ready_cut:
        entries = _with_folder_labels(study, entries)
    entries, notes = with_folder_splits(study, entries, [path.resolve() for path in given])
    result.notes += notes
    return _write(study, entries, result)


def import_table(
    study: Study, table: str | os.PathLike[str], progress: ProgressCallback = no_progress
) -> ImportResult:
    """Import the scans of a table: path, patient, and any of label, clock, site, split, date."""
    rows = read_table(Path(table), ("path", "patient"))
    columns = {column for row in rows for column in row.cells if column}
    if {"frame", "patch"} <= columns:
        raise UserError(
            tr("{table}: it has a row to a patch. Import it as patch labels.", table=table)
        )
    result, labelled = ImportResult(), next((c for c in _LABEL_COLUMNS if c in columns), "label")
    result.notes += unread_columns(rows, {*_COLUMNS, labelled})
    claims = [_claim(study, row, labelled) for row in rows]
    entries = _read(claims, result, progress)
    read = {entry.claim for entry in entries}
    return _write(study, entries, result, [claim for claim in claims if claim not in read])


def _claim(study: Study, row: TableRow, labelled: str) -> ScanMetadata:
    with refusing(row.origin):
        return ScanMetadata(
            row.path,
            row.origin,
            cells.patient(row["patient"]),
            cells.label(row[labelled], study.settings),
            cells.clock(row["clock"]),
            cells.optional(row["site"]),
            cells.split(row["split"]),
            cells.day(row["date"]),
        )


def _read(
    claims: Sequence[ScanMetadata], result: ImportResult, progress: ProgressCallback
) -> list[ImportEntry]:
    entries = []
    read = prefetch(lambda claim: ImportEntry.of(claim, read_volume(claim.path)), claims, _READERS)
    for claim, entry in zip(
        track_progress(claims, tr("Reading scans"), progress), read, strict=True
    ):
        try:
            entries.append(entry.result())
        except (UserError, OSError) as error:
            row = f"{claim.origin}: " * (claim.origin != str(claim.path))
            result.failures.append(row + describe_error(error))
    return entries


def _with_folder_labels(study: Study, entries: list[ImportEntry]) -> list[ImportEntry]:
    # Opening a file again where it was must not put back a label that someone has corrected.
    query = "SELECT digest, path FROM locations JOIN scans ON scan = scans.id"
    known, labelled = set(study.database.rows(query)), []
    for entry in entries:
        path = entry.claim.path
        if entry.shape[0] == 1 and (entry.digest, study.scans.stored_form(path)) not in known:
            label = meant_by(path.parent.name, study.settings.answers)
            entry = replace(entry, claim=replace(entry.claim, label=label))
        labelled.append(entry)
    return labelled


def _write(
    study: Study,
    entries: Sequence[ImportEntry],
    result: ImportResult,
    unread: Sequence[ScanMetadata] = (),
) -> ImportResult:
    scans, result.added = write_entries(study, entries, unread)
    first: dict[int, Path] = {}
    for scan, entry in zip(scans, entries, strict=True):
        if (twin := first.setdefault(scan, entry.claim.path)) != entry.claim.path:
            result.notes.append(
                tr(
                    "{path}: the same pixels as {twin}, so one scan.",
                    path=entry.claim.path,
                    twin=twin,
                )
            )
    twins = [(first[one], other) for one, other in duplicate_pairs(study) if one in first]
    for path, other in twins:
        if other not in first or first[other] < path:
            words = tr_noop("{path}: it has a frame in common with {twin}.")
            result.notes.append(tr(words, path=path, twin=study.scans.get(other).path))
    result.scans = list(first)
    result.labels = len({entry.digest for entry in entries if entry.claim.label})
    return result
