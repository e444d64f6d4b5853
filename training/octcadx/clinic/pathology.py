"""Pathology, typed in or from a table. It may come at any time, and changes no signed result."""

import os
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path

from octcadx.clinic import words
from octcadx.clinic.records import exams_of, record_of
from octcadx.diagnosis.patient import CLOCKS
from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.study.history import ActionKind
from octcadx.study.settings import Settings
from octcadx.study.study import Study
from octcadx.tables import cells
from octcadx.tables.reading import TableRow, read_table, refusing, unread_columns
from octcadx.tables.synonyms import meant_by
from octcadx.text import normalise_name

_LOW_RISK_IN_ANY_STUDY = ("LSIL", "benign")
_DIAGNOSIS_COLUMNS = ("pathology", "diagnosis", "label")
_DATE_COLUMNS = ("date", "day", "biopsy date", "biopsy_date", "report date", "活检日期", "报告日期")


@dataclass
class ImportedPathology:
    biopsies: int = 0
    unmatched: list[str] = field(default_factory=list)
    """One message for each row that fits no exam."""
    notes: list[str] = field(default_factory=list)


def diagnoses(settings: Settings) -> list[str]:
    """The study's classes, and the low-risk results that a pathologist also gives."""
    named = set(map(normalise_name, settings.classes))
    return [
        *settings.classes,
        *(x for x in _LOW_RISK_IN_ANY_STUDY if normalise_name(x) not in named),
    ]


def diagnosis_named(text: str, settings: Settings) -> str:
    if name := meant_by(text, diagnoses(settings)):
        return name
    names = ", ".join(diagnoses(settings))
    raise UserError(tr("the diagnosis '{text}' is not one of {names}", text=text, names=names))


def enter_pathology(study: Study, exam_id: int, clock: int | None, diagnosis: str | None) -> None:
    """With no clock position it is the patient's. No diagnosis takes one back."""
    if clock not in (None, *CLOCKS):
        raise UserError(tr("A clock position is 1 to 12."))
    name = None if diagnosis is None else diagnosis_named(diagnosis, study.settings)
    with study.database.transaction() as sql:
        _write(study, sql, exam_id, clock, name)


def import_pathology(study: Study, table: str | os.PathLike[str]) -> ImportedPathology:
    """Columns: patient, clock, diagnosis, and a date for those who have had several exams."""
    rows, result = read_table(Path(table), ("patient", "clock")), ImportedPathology()
    named, dated = (_column(rows, names) for names in (_DIAGNOSIS_COLUMNS, _DATE_COLUMNS))
    if not named:
        raise UserError(tr("{table}: it has no column named diagnosis.", table=table))
    result.notes += unread_columns(rows, {"patient", "clock", named, dated})
    samples: dict[tuple[int, int | None], list[tuple[str, TableRow]]] = {}
    for row in rows:
        with refusing(row.origin):
            clock, blank = cells.clock(row["clock"]), not cells.optional(row[named])
            diagnosis = None if blank else diagnosis_named(row[named], study.settings)
            exams = _exams_of(study, row, dated) if diagnosis else []
        if diagnosis and len(exams) == 1:
            samples.setdefault((exams[0], clock), []).append((diagnosis, row))
        else:
            cause = tr("no exam matches it") if diagnosis else tr("it has no diagnosis")
            if exams:
                cause = tr("she had several visits on one day, so enter it in the right exam")
            result.unmatched.append(f"{row.origin} ({row['patient']}): {cause}.")
    with study.database.transaction() as sql:
        for (exam, clock), found in samples.items():
            worst, row = max(found, key=lambda pair: _gravity(pair[0], study.settings))
            if len({diagnosis for diagnosis, _ in found}) > 1:
                note = tr("Of several results for one place, the worst was kept.")
                result.notes.append(f"{row.origin}: {note}")
            if (was := _write(study, sql, exam, clock, worst)) not in (None, worst):
                note = tr("It replaces {was}.", was=words.diagnosis(was or ""))
                result.notes.append(f"{row.origin}: {note}")
    result.biopsies = len(samples)
    return result


def _column(rows: list[TableRow], names: tuple[str, ...]) -> str:
    return next((name for name in names if any(name in row.cells for row in rows)), "")


def _exams_of(study: Study, row: TableRow, dated: str) -> list[int]:
    """Those of her last day up to the row's date, since pathology comes later."""
    patient, day = cells.patient(row["patient"]), cells.day(row[dated]) if dated else None
    hers = exams_of(study, patient or "")
    if day is None and len(hers) > 1:
        days = ", ".join(hers)
        raise UserError(tr("she was examined on {days}, so the row needs a date", days=days))
    earlier = [exams for when, exams in hers.items() if day is None or when <= day.isoformat()]
    return earlier[-1] if earlier else []


def _gravity(diagnosis: str, settings: Settings) -> tuple[bool, bool, int]:
    order = ["benign", *settings.classes, diagnosis]
    return (
        settings.is_high_risk(diagnosis),
        normalise_name(diagnosis) == "lsil",
        order.index(diagnosis),
    )


def _write(
    study: Study, sql: sqlite3.Connection, exam: int, clock: int | None, diagnosis: str | None
) -> str | None:
    """Returns the diagnosis that was there."""
    here = (b for b in record_of(sql, exam).biopsies if b.clock == clock and not b.scan)
    was = next((biopsy.diagnosis for biopsy in here), None)
    action = study.database.record(
        sql, ActionKind.ENTER_BIOPSY, exam=exam, clock=clock, was=was, now=diagnosis
    )
    row = exam, clock or 0, diagnosis, action
    sql.execute("INSERT OR REPLACE INTO biopsies VALUES (?, ?, ?, ?)", row)
    return was
