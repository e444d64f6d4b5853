"""Imports scans into a study, from files and folders or from a table."""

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
from octcadx.scans.discovery import Paths, as_paths, find_scans
from octcadx.scans.reading import read_volume
from octcadx.study.study import Study
from octcadx.tables import cells
from octcadx.tables.reading import TableRow, read_table, table_errors_at, unread_column_notes
from octcadx.tables.synonyms import match_class_name

_READER_THREADS = 2
_COLUMNS = ("path", "patient", "label", "clock", "site", "split", "date")
_LABEL_COLUMNS = ("label", "pathology", "diagnosis")


@dataclass
class ImportResult:
    """What an import of scans, labels or masks did."""

    scans: list[int] = field(default_factory=list)
    """The IDs of the scans that the import named, new or already known, in the import's order."""
    added: int = 0
    """The number of scans that are new to the study."""
    labels: int = 0
    """The number of labels, or of frames' masks, that the import gave."""
    failures: list[str] = field(default_factory=list)
    """One message for each file that could not be read."""
    notes: list[str] = field(default_factory=list)
    """Messages about things that the user should know, such as duplicates."""


def import_scans(
    study: Study, paths: Paths, progress: ProgressCallback = no_progress
) -> ImportResult:
    """Import scans from one path or several. A path may be a scan's file or a folder of scans.

    The files stay where they are. Patients and clock positions come from file names or headers, and
    folders named `train` and `test` set the split. A ready-cut patch takes the label of its class
    folder. A file that cannot be read is listed in the result's `failures`, and the others are
    still imported.
    """
    settings, result, requested = study.settings, ImportResult(), []
    for path in (roots := as_paths(paths)):
        try:
            found = list(find_scans(path.resolve(), settings.name_patterns, settings.ready_cut))
        except OSError as error:
            result.failures.append(describe_error(error))
            continue
        if not found:
            result.failures.append(tr("{path}: the folder holds no scans.", path=path))
        requested += [ScanMetadata(scan, str(scan)) for scan in found]
    entries = _read_entries(requested, result, progress)
    for entry in entries:
        if entry.metadata.path.is_dir():
            message = tr_noop("{path}: read as one volume of {count} frames.")
            result.notes.append(tr(message, path=entry.metadata.path, count=entry.shape[0]))
    if settings.ready_cut:
        entries = _with_folder_labels(study, entries)
    entries, notes = with_folder_splits(study, entries, [path.resolve() for path in roots])
    result.notes += notes
    return _write(study, entries, result)


def import_table(
    study: Study, table: str | os.PathLike[str], progress: ProgressCallback = no_progress
) -> ImportResult:
    """Import the scans that a CSV file or Excel workbook lists, one scan to a row.

    The table needs the columns `path` and `patient`, and may have `label`, `clock`, `site`, `split`
    and `date`. Paths are relative to the table. An invalid row raises a `UserError`, and nothing is
    imported. A file that cannot be read is listed in the result's `failures`.
    """
    rows = read_table(Path(table), ("path", "patient"))
    columns = {column for row in rows for column in row.cells if column}
    if {"frame", "patch"} <= columns:
        message = tr_noop(
            "{table}: this table has one row for each patch. Import it as patch labels."
        )
        raise UserError(tr(message, table=table))
    result, label_column = (
        ImportResult(),
        next((c for c in _LABEL_COLUMNS if c in columns), "label"),
    )
    result.notes += unread_column_notes(rows, {*_COLUMNS, label_column})
    requested = [_row_metadata(study, row, label_column) for row in rows]
    entries = _read_entries(requested, result, progress)
    read = {entry.metadata for entry in entries}
    return _write(
        study, entries, result, [metadata for metadata in requested if metadata not in read]
    )


def _row_metadata(study: Study, row: TableRow, label_column: str) -> ScanMetadata:
    with table_errors_at(row.origin):
        return ScanMetadata(
            row.path,
            row.origin,
            cells.patient(row["patient"]),
            cells.label(row[label_column], study.settings),
            cells.clock(row["clock"]),
            cells.optional(row["site"]),
            cells.split(row["split"]),
            cells.day(row["date"]),
        )


def _read_entries(
    requested: Sequence[ScanMetadata], result: ImportResult, progress: ProgressCallback
) -> list[ImportEntry]:
    entries = []
    read = prefetch(
        lambda metadata: ImportEntry.of(metadata, read_volume(metadata.path)),
        requested,
        _READER_THREADS,
    )
    for metadata, entry in zip(
        track_progress(requested, tr("Reading scans"), progress), read, strict=True
    ):
        try:
            entries.append(entry.result())
        except (UserError, OSError) as error:
            row = f"{metadata.origin}: " if metadata.origin != str(metadata.path) else ""
            result.failures.append(row + describe_error(error))
    return entries


def _with_folder_labels(study: Study, entries: list[ImportEntry]) -> list[ImportEntry]:
    # Opening a file again where it was must not put back a label that someone has corrected.
    known, labelled = study.scans.all_locations(), []
    for entry in entries:
        path = entry.metadata.path
        if entry.shape[0] == 1 and (entry.digest, study.scans.stored_form(path)) not in known:
            label = match_class_name(path.parent.name, study.settings.answers)
            entry = replace(entry, metadata=replace(entry.metadata, label=label))
        labelled.append(entry)
    return labelled


def _write(
    study: Study,
    entries: Sequence[ImportEntry],
    result: ImportResult,
    unread: Sequence[ScanMetadata] = (),
) -> ImportResult:
    scans, result.added = write_entries(study, entries, unread)
    first_path: dict[int, Path] = {}
    for scan, entry in zip(scans, entries, strict=True):
        if (original := first_path.setdefault(scan, entry.metadata.path)) != entry.metadata.path:
            message = tr_noop(
                "{path}: this file has the same pixels as {other}, so they count as one scan."
            )
            result.notes.append(tr(message, path=entry.metadata.path, other=original))
    pairs = [
        (first_path[scan], other)
        for scan, other in study.frame_hashes.duplicate_pairs()
        if scan in first_path
    ]
    for path, other in pairs:
        if other not in first_path or first_path[other] < path:
            message = tr_noop("{path}: this scan has a frame in common with {other}.")
            result.notes.append(tr(message, path=path, other=study.scans.get(other).path))
    result.scans = list(first_path)
    result.labels = len({entry.digest for entry in entries if entry.metadata.label})
    return result
