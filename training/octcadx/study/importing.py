"""Bringing scans, and tables of them, into a study."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from octcadx.errors import UserError, describe
from octcadx.imaging.threads import ahead
from octcadx.language import later, tr
from octcadx.progress import Progress, silent, tracked
from octcadx.scans.finding import Paths, as_paths, find_scans
from octcadx.scans.reading import read_volume
from octcadx.study import cells
from octcadx.study.duplicates import twins_of
from octcadx.study.entries import Claim, Entry, write_entries
from octcadx.study.folder_splits import with_folder_splits
from octcadx.study.spellings import meant_by
from octcadx.study.study import Study
from octcadx.study.tables import Row, read_table, refusing, unread_columns

_READERS = 2
_COLUMNS = ("path", "patient", "label", "clock", "site", "split", "date")
_LABEL_COLUMNS = ("label", "pathology", "diagnosis")


@dataclass
class Imported:
    scans: list[int] = field(default_factory=list)
    """The scans that the import named, new or known, in its order."""
    added: int = 0
    labels: int = 0
    failures: list[str] = field(default_factory=list)
    """One message for each file that could not be read."""
    notes: list[str] = field(default_factory=list)


def import_scans(study: Study, paths: Paths, progress: Progress = silent) -> Imported:
    """Import scans, or folders of them. A ready-cut patch takes its class folder's label."""
    settings, result, claims = study.settings, Imported(), []
    for path in (given := as_paths(paths)):
        try:
            found = list(find_scans(path.resolve(), settings.name_patterns, settings.ready_cut))
        except OSError as error:
            result.failures.append(describe(error))
            continue
        if not found:
            result.failures.append(tr("{path}: the folder holds no scans.", path=path))
        claims += [Claim(scan, str(scan)) for scan in found]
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
    study: Study, table: str | os.PathLike[str], progress: Progress = silent
) -> Imported:
    """Import the scans of a table: path, patient, and any of label, clock, site, split, date."""
    rows = read_table(Path(table), ("path", "patient"))
    columns = {column for row in rows for column in row.cells if column}
    if {"frame", "patch"} <= columns:
        raise UserError(
            tr("{table}: it has a row to a patch. Import it as patch labels.", table=table)
        )
    result, labelled = Imported(), next((c for c in _LABEL_COLUMNS if c in columns), "label")
    result.notes += unread_columns(rows, {*_COLUMNS, labelled})
    claims = [_claim(study, row, labelled) for row in rows]
    entries = _read(claims, result, progress)
    read = {entry.claim for entry in entries}
    return _write(study, entries, result, [claim for claim in claims if claim not in read])


def _claim(study: Study, row: Row, labelled: str) -> Claim:
    with refusing(row.origin):
        return Claim(
            row.path,
            row.origin,
            cells.patient(row["patient"]),
            cells.label(row[labelled], study.settings),
            cells.clock(row["clock"]),
            cells.optional(row["site"]),
            cells.split(row["split"]),
            cells.day(row["date"]),
        )


def _read(claims: Sequence[Claim], result: Imported, progress: Progress) -> list[Entry]:
    entries = []
    read = ahead(lambda claim: Entry.of(claim, read_volume(claim.path)), claims, _READERS)
    for claim, entry in zip(tracked(claims, tr("Reading scans"), progress), read, strict=True):
        try:
            entries.append(entry.result())
        except (UserError, OSError) as error:
            row = f"{claim.origin}: " * (claim.origin != str(claim.path))
            result.failures.append(row + describe(error))
    return entries


def _with_folder_labels(study: Study, entries: list[Entry]) -> list[Entry]:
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
    study: Study, entries: Sequence[Entry], result: Imported, unread: Sequence[Claim] = ()
) -> Imported:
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
    twins = [(first[one], other) for one, other in twins_of(study) if one in first]
    for path, other in twins:
        if other not in first or first[other] < path:
            words = later("{path}: it has a frame in common with {twin}.")
            result.notes.append(tr(words, path=path, twin=study.scans.get(other).path))
    result.scans = list(first)
    result.labels = len({entry.digest for entry in entries if entry.claim.label})
    return result
