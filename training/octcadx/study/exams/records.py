"""The rows that an exam is built from: its own row, and one for each of its volumes."""

import json
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.patient import ExamVolume, Overrule
from octcadx.diagnosis.verdict import check_frame_count
from octcadx.diagnosis.vote import Verdict
from octcadx.study.database import Database
from octcadx.study.exams.findings import MODEL_OF_EXAM, NO_MODEL
from octcadx.study.exams.verdict_inputs import frames_expected
from octcadx.study.patients import patient_key

_WANTED = "IN (SELECT value FROM json_each(?1))"
_OVERRULE = "verdict, reason, author, history.time"
_EXAMS = f"""
    SELECT exams.id, name, day, {MODEL_OF_EXAM}, conclusion, amending,
        (SELECT json FROM signatures WHERE exam = exams.id ORDER BY version DESC),
        basis, {_OVERRULE}
    FROM exams
    LEFT JOIN overrules ON action = (SELECT max(action) FROM overrules WHERE exam = exams.id)
    LEFT JOIN history ON history.id = action
    WHERE exams.id {_WANTED}
"""
_READINGS = f"""
    SELECT scans.exam, scans.id, clock, taken, synthetic, frames,
        (SELECT json FROM findings WHERE digest = scans.digest
            AND model IN ({MODEL_OF_EXAM}, {NO_MODEL}) ORDER BY model DESC),
        EXISTS (SELECT 1 FROM viewings WHERE scan = scans.id AND model = {MODEL_OF_EXAM}),
        {_OVERRULE}
    FROM scans JOIN exams ON scans.exam = exams.id
    LEFT JOIN overrules ON action = (SELECT max(action) FROM overrules WHERE scan = scans.id)
    LEFT JOIN history ON history.id = action
    WHERE scans.exam {_WANTED} ORDER BY arrived, taken, scans.id
"""


class ExamRow(NamedTuple):
    """What is stored of an exam, apart from its volumes and biopsies."""

    id: int
    patient: str | None
    day: str
    model: int | None
    conclusion: str
    amending: str | None
    signed_json: str | None
    """The latest signed version."""
    overrule_basis: str | None
    overrule: Overrule | None


class ExamVolumeRow(NamedTuple):
    """A volume of an exam, and whether anyone has opened its finding."""

    exam: int
    reading: ExamVolume
    opened: bool


def exam_rows(sql: sqlite3.Connection, exam_ids: Sequence[int]) -> list[ExamRow]:
    rows = sql.execute(_EXAMS, (json.dumps(exam_ids),))
    return [ExamRow._make((*row[:-4], _overrule(*row[-4:]))) for row in rows]


def reading_rows(sql: sqlite3.Connection, exam_ids: Sequence[int]) -> list[ExamVolumeRow]:
    """The volumes of these exams, in the order in which they arrived."""
    rows, expected = [], {exam: frames_expected(sql, exam) for exam in exam_ids}
    for row in sql.execute(_READINGS, (json.dumps(exam_ids),)):
        exam, scan, clock, taken, synthetic, frames, stored, opened, *overrule = row
        finding = VolumeFinding.model_validate_json(stored) if stored else None
        reading = ExamVolume(
            scan=scan,
            clock=clock,
            taken=taken,
            synthetic=synthetic,
            finding=finding and check_frame_count(finding, frames, expected[exam]),
            overrule=_overrule(*overrule),
        )
        rows.append(ExamVolumeRow(exam, reading, bool(opened)))
    return rows


def all_exam_ids(database: Database) -> list[int]:
    """Every exam, the earliest first."""
    return [exam for (exam,) in database.rows("SELECT id FROM exams ORDER BY day, id")]


def exam_ids_of(sql: sqlite3.Connection, patient: str) -> list[int]:
    query = "SELECT id FROM exams WHERE patient = ?"
    return [exam for (exam,) in sql.execute(query, (patient_key(patient),))]


def write_conclusion(sql: sqlite3.Connection, exam: int, conclusion: str) -> None:
    sql.execute("UPDATE exams SET conclusion = ? WHERE id = ?", (conclusion, exam))


def _overrule(verdict: Verdict | None, reason: str, author: str, time: str) -> Overrule | None:
    return Overrule(verdict=verdict, reason=reason, author=author, time=time) if verdict else None
