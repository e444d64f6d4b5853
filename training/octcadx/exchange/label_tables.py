"""Exports and imports patch labels as a table, with each label's author and time."""

import os
from collections import defaultdict
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, cast, get_args

from octcadx.errors import UserError
from octcadx.exchange.scan_import import ImportResult
from octcadx.files import write_new
from octcadx.imaging.grid import PatchGrid, PatchWindow
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.reading import read_volume
from octcadx.scans.volume import Volume
from octcadx.study.database import timestamp
from octcadx.study.history import ActionKind, record_action
from octcadx.study.labels import (
    ACTION_FOR_SOURCE,
    LabelChange,
    LabelSource,
    last_answer,
    make_undoable,
    write_answers,
)
from octcadx.study.scans import Scan
from octcadx.study.study import Study
from octcadx.tables import cells
from octcadx.tables.reading import TableRow, read_table, table_bytes, table_errors_at
from octcadx.text import normalise_name

_REQUIRED = ("path", "frame", "patch", "label")
_HEADER = (*_REQUIRED, "author", "time", "how", "patient", *PatchWindow._fields[1:], "digest")


class _LabelOrigin(NamedTuple):
    """Who gave a label, when and how. None stands for the importing user, or for now."""

    author: str | None
    time: str | None
    how: LabelSource


def export_labels(study: Study, table: str | os.PathLike[str]) -> int:
    """Write every label to a new CSV file, in the order that they were given. Returns their number.

    `import_patch_labels` can read the file, and restores each label's author and time.
    """
    labels = sorted(study.labels.all(), key=lambda label: label.action)
    if not labels:
        raise UserError(tr("{folder}: there are no labels to export.", folder=study.folder))
    scans, folder = study.scans.by_id(), Path(table).resolve().parent
    paths = {scan_id: relative_path(scan.path, folder) for scan_id, scan in scans.items()}
    rows = (
        (
            *(paths[label.scan], *study.settings.cell_of(label.window), label.answer),
            *(label.author, label.time, label.how, scans[label.scan].patient or ""),
            *(*label.window[1:], scans[label.scan].digest),
        )
        for label in labels
    )
    write_new(Path(table), table_bytes(_HEADER, rows))
    return len(labels)


def import_patch_labels(
    study: Study, table: str | os.PathLike[str], progress: ProgressCallback = no_progress
) -> ImportResult:
    """Label patches of the study's scans from a CSV file or Excel workbook.

    The table needs the columns `path`, `frame`, `patch` and `label`. An invalid row raises a
    `UserError`, and nothing is imported. A row whose `time` is older than the study's own label is
    skipped. Scans that are not in the study are listed in the result's `failures`. One undo takes
    back the whole import.
    """
    by_scan: dict[tuple[str, str], list[TableRow]] = defaultdict(list)
    for row in read_table(Path(table), _REQUIRED):
        by_scan[row["path"], row["digest"].lower()].append(row)
    result = ImportResult()
    found: dict[tuple[int, PatchWindow], tuple[int, LabelChange, _LabelOrigin]] = {}
    for (_, digest), rows in track_progress(by_scan.items(), tr("Reading scans"), progress):
        with table_errors_at(rows[0].origin):
            path = rows[0].path
        try:
            scan, volume = _find_scan(study, path, cells.optional(digest))
        except UserError as error:
            result.failures.append(f"{rows[0].origin}: {error}")
            continue
        result.scans.append(scan.id)
        grid = study.settings.grid(volume)
        for row in rows:
            with table_errors_at(row.origin):
                if label := cells.label(row["label"], study.settings):
                    answer = LabelChange(scan.id, _window(row, grid, volume.frames.shape[1]), label)
                    first = found.setdefault(answer[:2], (row.line, answer, _label_origin(row)))
                    if first[1] != answer:
                        raise UserError(tr("an earlier row gives this patch another label"))
    result.scans = list(dict.fromkeys(result.scans))
    replaced, outdated = _write(study, [entry[1:] for entry in sorted(found.values())])
    result.labels = len(found) - outdated
    if replaced:
        message = tr_noop(
            "{table}: {replaced} labels were replaced. Use Undo to reverse this import."
        )
        result.notes.append(tr(message, table=table, replaced=replaced))
    if outdated:
        message = tr_noop(
            "{table}: {outdated} rows are older than the study's labels, and were "
            "skipped. To replace those labels, delete the table's time column and import "
            "it again."
        )
        result.notes.append(tr(message, table=table, outdated=outdated))
    return result


def relative_path(path: Path, folder: Path) -> str:
    """A path relative to `folder`, or the absolute path if it is on another drive."""
    same_drive = path.anchor == folder.anchor
    return Path(os.path.relpath(path, folder) if same_drive else path).as_posix()


def _find_scan(study: Study, path: Path, digest: str | None) -> tuple[Scan, Volume]:
    """Find a scan by its digest if there is one, because the table may have moved."""
    if digest and (scan := study.scans.with_digest(digest)):
        return scan, study.scans.read(scan)
    volume = read_volume(path)
    if digest not in (None, volume.digest):
        message = tr_noop(
            "{path}: this file is not the scan that was labelled, because its pixels differ. "
            "Import the original scan, and then import the table again."
        )
        raise UserError(tr(message, path=path))
    if (scan := study.scans.with_digest(volume.digest)) is None:
        message = tr_noop(
            "{path}: this scan is not in the study. Import the scan before its labels."
        )
        raise UserError(tr(message, path=path))
    return scan, volume


def _window(row: TableRow, grid: PatchGrid, rows: int) -> PatchWindow:
    """A label stays on the rows that the table states, even if the strip now lies elsewhere."""
    frame = cells.whole_number(row["frame"], range(grid.shape[0]), "frame")
    window = grid.window(frame, cells.whole_number(row["patch"], range(grid.shape[1]), "patch"))
    for column, expected in (
        ("left", window.left),
        ("width", window.width),
        ("height", window.height),
    ):
        stated = cells.optional(row[column])
        if stated and cells.whole_number(stated, range(10**9), column) != expected:
            message = tr_noop(
                "the patch's '{column}' is {stated} in the table, but {here} in this study; "
                "the studies' window or stride may differ"
            )
            raise UserError(tr(message, column=column, stated=stated, here=expected))
    if top := cells.optional(row["top"]):
        return window._replace(top=cells.whole_number(top, range(rows - window.height + 1), "top"))
    return window


def _label_origin(row: TableRow) -> _LabelOrigin:
    how = normalise_name(cells.optional(row["how"]) or "given")
    if how not in get_args(LabelSource):
        message = tr_noop("'{how}' is not one of {names}")
        raise UserError(tr(message, how=row["how"], names=", ".join(get_args(LabelSource))))
    return _LabelOrigin(row["author"] or None, cells.time(row["time"]), cast(LabelSource, how))


def _write(study: Study, labels: list[tuple[LabelChange, _LabelOrigin]]) -> tuple[int, int]:
    """Store the labels. Returns how many were replaced, and how many rows were skipped as older."""
    database, now = study.database, timestamp(datetime.now(UTC))
    changes, replaced, outdated = [], 0, 0
    with database.transaction() as sql:
        for answer, origin in labels:
            current, current_time = last_answer(sql, answer.scan, answer.window)
            if current == answer.answer:
                continue
            if (
                origin.time and origin.time < current_time
            ):  # an old export must not undo a correction
                outdated += 1
                continue
            edited_in_the_table = origin.time == current_time
            changes.append(
                (answer, _LabelOrigin(None, None, "given") if edited_in_the_table else origin)
            )
            replaced += current is not None
        parts = [(key, [a for a, _ in same]) for key, same in groupby(changes, key=itemgetter(1))]
        import_action = database.record(sql, ActionKind.IMPORT_LABELS, parts=len(parts))
        for (author, time, how), answers in parts:
            action = record_action(
                sql, author or database.author, time or now, ACTION_FOR_SOURCE[how]
            )
            write_answers(sql, action, answers)
        if parts:
            make_undoable(sql, import_action, database.author)
    return replaced, outdated
