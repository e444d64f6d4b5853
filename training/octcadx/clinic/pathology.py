"""Pathology, typed in or imported from a table. It never changes a signed result."""

import os
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path

from octcadx.clinic import exam_text
from octcadx.clinic.exam_loading import exams_by_day, load_record
from octcadx.diagnosis.patient import CLOCKS
from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.study.exams.biopsies import write_biopsy
from octcadx.study.history import ActionKind
from octcadx.study.settings import Settings
from octcadx.study.study import Study
from octcadx.tables import cells
from octcadx.tables.reading import TableRow, read_table, table_errors_at, unread_column_notes
from octcadx.tables.synonyms import match_class_name
from octcadx.text import normalise_name

_LOW_RISK_IN_ANY_STUDY = ("LSIL", "benign")
_DIAGNOSIS_COLUMNS = ("pathology", "diagnosis", "label")
_DATE_COLUMNS = ("date", "day", "biopsy date", "biopsy_date", "report date", "活检日期", "报告日期")


@dataclass
class ImportedPathology:
    """What `import_pathology` stored, and what it could not."""

    biopsies: int = 0
    """How many results were stored."""
    unmatched: list[str] = field(default_factory=list)
    """A message for each row that was skipped: it fits no single exam, or has no diagnosis."""
    notes: list[str] = field(default_factory=list)
    """Messages about columns that were not read, and results that replaced others."""


def diagnosis_choices(settings: Settings) -> list[str]:
    """The study's classes, and the low-risk results that a pathologist also gives."""
    classes = set(map(normalise_name, settings.classes))
    return [
        *settings.classes,
        *(x for x in _LOW_RISK_IN_ANY_STUDY if normalise_name(x) not in classes),
    ]


def diagnosis_named(text: str, settings: Settings) -> str:
    if name := match_class_name(text, diagnosis_choices(settings)):
        return name
    names = ", ".join(diagnosis_choices(settings))
    raise UserError(tr("the diagnosis '{text}' is not one of {names}", text=text, names=names))


def enter_pathology(study: Study, exam_id: int, clock: int | None, diagnosis: str | None) -> None:
    """Enter the result of a biopsy at a clock position, in place of any earlier result there.

    With a `clock` of None, the result is for the patient as a whole. `diagnosis` is one of the
    study's classes, "LSIL" or "benign", or a usual synonym such as "CIN 3"; None withdraws the
    result. Pathology may be entered after signing, and it labels no patch.
    """
    if clock not in (None, *CLOCKS):
        raise UserError(tr("The clock position must be from 1 to 12."))
    name = None if diagnosis is None else diagnosis_named(diagnosis, study.settings)
    with study.database.transaction() as sql:
        _write(study, sql, exam_id, clock, name)


def import_pathology(study: Study, table: str | os.PathLike[str]) -> ImportedPathology:
    """Import biopsy results from a CSV file or a workbook.

    The columns are `patient`, `clock` and `diagnosis`, with `date` for a patient who was examined
    on several days. A row goes to the patient's last exam up to that date. If several rows give
    one position, the worst diagnosis is kept. If any row is invalid, nothing is imported.
    """
    rows, result = read_table(Path(table), ("patient", "clock")), ImportedPathology()
    diagnosis_column, date_column = (
        _column(rows, names) for names in (_DIAGNOSIS_COLUMNS, _DATE_COLUMNS)
    )
    if not diagnosis_column:
        raise UserError(tr("{table}: the table has no column named diagnosis.", table=table))
    result.notes += unread_column_notes(rows, {"patient", "clock", diagnosis_column, date_column})
    samples: dict[tuple[int, int | None], list[tuple[str, TableRow]]] = {}
    for row in rows:
        with table_errors_at(row.origin):
            clock, blank = cells.clock(row["clock"]), not cells.optional(row[diagnosis_column])
            diagnosis = None if blank else diagnosis_named(row[diagnosis_column], study.settings)
            exams = _matching_exams(study, row, date_column) if diagnosis else []
        if diagnosis and len(exams) == 1:
            samples.setdefault((exams[0], clock), []).append((diagnosis, row))
        else:
            cause = (
                tr("no exam matches this row; check its patient ID and date")
                if diagnosis
                else tr("the row has no diagnosis")
            )
            if exams:
                cause = tr(
                    "the patient had several visits on one day, "
                    "so open the right exam and enter the result there"
                )
            result.unmatched.append(f"{row.origin} ({row['patient']}): {cause}.")
    with study.database.transaction() as sql:
        for (exam, clock), results in samples.items():
            worst, row = max(results, key=lambda pair: _severity(pair[0], study.settings))
            if len({diagnosis for diagnosis, _ in results}) > 1:
                note = tr(
                    "The table has several results for this position, and the worst one was kept."
                )
                result.notes.append(f"{row.origin}: {note}")
            if (was := _write(study, sql, exam, clock, worst)) not in (None, worst):
                replaced = exam_text.diagnosis_name(was or "")
                note = tr("This result replaces the earlier result, {was}.", was=replaced)
                result.notes.append(f"{row.origin}: {note}")
    result.biopsies = len(samples)
    return result


def _column(rows: list[TableRow], names: tuple[str, ...]) -> str:
    return next((name for name in names if any(name in row.cells for row in rows)), "")


def _matching_exams(study: Study, row: TableRow, date_column: str) -> list[int]:
    """The exams of the patient's last day up to the row's date, because pathology comes later."""
    patient, day = (
        cells.patient(row["patient"]),
        cells.day(row[date_column]) if date_column else None,
    )
    by_day = exams_by_day(study, patient or "")
    if day is None and len(by_day) > 1:
        message = tr_noop("the patient was examined on {days}, so the row needs a date")
        raise UserError(tr(message, days=", ".join(by_day)))
    earlier = [exams for when, exams in by_day.items() if day is None or when <= day.isoformat()]
    return earlier[-1] if earlier else []


def _severity(diagnosis: str, settings: Settings) -> tuple[bool, bool, int]:
    order = ["benign", *settings.classes, diagnosis]
    return (
        settings.is_high_risk(diagnosis),
        normalise_name(diagnosis) == "lsil",
        order.index(diagnosis),
    )


def _write(
    study: Study, sql: sqlite3.Connection, exam: int, clock: int | None, diagnosis: str | None
) -> str | None:
    """Store a diagnosis, and return the one that it replaces."""
    here = (b for b in load_record(sql, exam).biopsies if b.clock == clock and not b.scan)
    was = next((biopsy.diagnosis for biopsy in here), None)
    action = study.database.record(
        sql, ActionKind.ENTER_BIOPSY, exam=exam, clock=clock, was=was, now=diagnosis
    )
    write_biopsy(sql, action, exam, clock, diagnosis)
    return was
