"""Patch labels as a table, out and in. What goes out comes back whole, with who and when."""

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
from octcadx.language import tr
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.reading import read_volume
from octcadx.scans.volume import Volume
from octcadx.study.database import record_as, timestamp
from octcadx.study.history import ActionKind
from octcadx.study.labels import (
    LabelChange,
    LabelSource,
    history_kind,
    last_answer,
    make_undoable,
    write_answers,
)
from octcadx.study.scans import Scan
from octcadx.study.study import Study
from octcadx.tables import cells
from octcadx.tables.reading import TableRow, read_table, refusing, table_bytes
from octcadx.text import normalise_name

_NEEDED = ("path", "frame", "patch", "label")
_HEADER = (*_NEEDED, "author", "time", "how", "patient", *PatchWindow._fields[1:], "digest")


class _Source(NamedTuple):
    """None stands for whoever imports, and for now."""

    author: str | None
    time: str | None
    how: LabelSource


def export_labels(study: Study, table: str | os.PathLike[str]) -> int:
    """Write every label, in the order that they were given. Returns how many there are."""
    labels = sorted(study.labels.all(), key=lambda label: label.action)
    if not labels:
        raise UserError(tr("{folder}: there are no labels to export.", folder=study.folder))
    scans, folder = {scan.id: scan for scan in study.scans.all()}, Path(table).resolve().parent
    paths = {number: relative_path(scan.path, folder) for number, scan in scans.items()}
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
    """Label patches of the study's scans from a table: path, frame, patch and label."""
    by_scan: dict[tuple[str, str], list[TableRow]] = defaultdict(list)
    for row in read_table(Path(table), _NEEDED):
        by_scan[row["path"], row["digest"].lower()].append(row)
    result, found = (
        ImportResult(),
        dict[tuple[int, PatchWindow], tuple[int, LabelChange, _Source]](),
    )
    for (_, digest), rows in track_progress(by_scan.items(), tr("Reading scans"), progress):
        with refusing(rows[0].origin):
            path = rows[0].path
        try:
            scan, volume = _find(study, path, cells.optional(digest))
        except UserError as error:
            result.failures.append(f"{rows[0].origin}: {error}")
            continue
        result.scans.append(scan.id)
        grid = study.settings.grid(volume)
        for row in rows:
            with refusing(row.origin):
                if label := cells.label(row["label"], study.settings):
                    answer = LabelChange(scan.id, _window(row, grid), label)
                    first = found.setdefault(answer[:2], (row.line, answer, _source(row)))
                    if first[1] != answer:
                        raise UserError(tr("an earlier row gives this patch another label"))
    result.scans = list(dict.fromkeys(result.scans))
    replaced, outdated = _write(study, [given[1:] for given in sorted(found.values())])
    result.labels = len(found) - outdated
    if replaced:
        result.notes.append(
            tr(
                "{table}: {replaced} labels were replaced. Undo takes the import back.",
                table=table,
                replaced=replaced,
            )
        )
    if outdated:
        result.notes.append(
            tr(
                "{table}: {outdated} rows are older than the study's own answers, which stay. "
                "To overrule those, import it without its time column.",
                table=table,
                outdated=outdated,
            )
        )
    return result


def relative_path(path: Path, folder: Path) -> str:
    same_drive = path.anchor == folder.anchor
    return Path(os.path.relpath(path, folder) if same_drive else path).as_posix()


def _find(study: Study, path: Path, digest: str | None) -> tuple[Scan, Volume]:
    """By its digest where there is one, since the table may have moved."""
    if digest and (scan := study.scans.with_digest(digest)):
        return scan, study.scans.read(scan)
    volume = read_volume(path)
    if digest not in (None, volume.digest):
        raise UserError(tr("{path}: not the pixels that these labels were given to.", path=path))
    if (scan := study.scans.with_digest(volume.digest)) is None:
        raise UserError(
            tr("{path}: not in the study. Import the scan before its labels.", path=path)
        )
    return scan, volume


def _window(row: TableRow, grid: PatchGrid) -> PatchWindow:
    frame = cells.whole_number(row["frame"], range(grid.shape[0]), "frame")
    window = grid.window(frame, cells.whole_number(row["patch"], range(grid.shape[1]), "patch"))
    for column, here in (("left", window.left), ("width", window.width)):
        stated = cells.optional(row[column])
        if stated and cells.whole_number(stated, range(10**9), column) != here:
            raise UserError(
                tr(
                    "the patch's {column} is {stated}, but {here} in this study, "
                    "whose window or stride may differ",
                    column=column,
                    stated=stated,
                    here=here,
                )
            )
    return window


def _source(row: TableRow) -> _Source:
    how = normalise_name(cells.optional(row["how"]) or "given")
    if how not in get_args(LabelSource):
        raise UserError(
            tr(
                "'{how}' is not one of {names}",
                how=row["how"],
                names=", ".join(get_args(LabelSource)),
            )
        )
    return _Source(row["author"] or None, cells.time(row["time"]), cast(LabelSource, how))


def _write(study: Study, given: list[tuple[LabelChange, _Source]]) -> tuple[int, int]:
    """Returns how many labels were replaced, and how many rows were passed over as outdated."""
    database, now = study.database, timestamp(datetime.now(UTC))
    news, replaced, outdated = [], 0, 0
    with database.transaction() as sql:
        for answer, source in given:
            was, then = last_answer(sql, answer.scan, answer.window)
            if was == answer.answer:
                continue
            if source.time and source.time < then:  # an old export must undo no correction
                outdated += 1
                continue
            edited_in_the_table = source.time == then
            news.append((answer, _Source(None, None, "given") if edited_in_the_table else source))
            replaced += was is not None
        parts = [(key, [a for a, _ in same]) for key, same in groupby(news, key=itemgetter(1))]
        whole = database.record(sql, ActionKind.IMPORT_LABELS, parts=len(parts))
        for (author, time, how), answers in parts:
            action = record_as(sql, author or database.author, time or now, history_kind(how))
            write_answers(sql, action, answers)
        if parts:
            make_undoable(sql, whole, database.author)
    return replaced, outdated
