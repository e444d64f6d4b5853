"""The evidence for which scans make one visit: how they arrived, and what a person answered."""

import json
import sqlite3
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

_PATIENTS_EXAMS = """
    SELECT exams.id, exams.patient, day, one_visit,
        (SELECT json_group_array(json_array(other, last_scan)) FROM separate_visits
            WHERE exam = exams.id),
        scans.id, clock, folder, day_stated, arrived, taken, history.time
    FROM exams LEFT JOIN scans ON exam = exams.id LEFT JOIN history ON added = history.id
    WHERE exams.patient IN (
        SELECT patient FROM exams WHERE id IN (SELECT value FROM json_each(?))
    ) ORDER BY day, taken, exams.id
"""


class ScanOrigin(NamedTuple):
    """Where a scan came from, and when."""

    id: int
    clock: int | None
    folder: str
    day_stated: bool
    """Whether its day was stated, and not taken from the file's time."""
    arrived: int
    """The last action in the history when its file was first seen."""
    taken: datetime
    """By the device's clock."""
    imported: datetime
    """By this computer's clock."""


class VisitRow(NamedTuple):
    """An exam, with its scans' origins and the answers that a person has given about it."""

    exam: int
    patient: str
    day: str
    confirmed_up_to: int
    """The newest scan that a person said belongs to this visit, or 0."""
    separated_up_to: dict[int, int]
    """For each exam that a person said is another visit, the study's newest scan at that time."""
    scans: list[ScanOrigin]


def visit_rows(sql: sqlite3.Connection, exam_ids: Sequence[int]) -> list[VisitRow]:
    """Every exam of these exams' patients, the earliest first. It needs a known patient."""
    visits: dict[int, VisitRow] = {}
    for row in sql.execute(_PATIENTS_EXAMS, (json.dumps(exam_ids),)):
        exam, patient, day, confirmed, separated, scan, *origin, taken, imported = row
        if exam not in visits:
            visits[exam] = VisitRow(exam, patient, day, confirmed, dict(json.loads(separated)), [])
        if scan:
            times = map(datetime.fromisoformat, (taken, imported))
            visits[exam].scans.append(ScanOrigin._make((scan, *origin, *times)))
    return list(visits.values())


def mark_one_visit(sql: sqlite3.Connection, exam: int) -> None:
    """Record that the scans that the exam has now are one visit."""
    newest = "SELECT coalesce(max(id), 0) FROM scans WHERE exam = ?1"
    sql.execute(f"UPDATE exams SET one_visit = ({newest}) WHERE id = ?1", (exam,))


def mark_separate_visits(sql: sqlite3.Connection, exam: int, other: int) -> None:
    """Record that the two exams, with the scans that they have now, are different visits."""
    query = "INSERT OR REPLACE INTO separate_visits SELECT ?, ?, max(id) FROM scans"
    sql.executemany(query, ((exam, other), (other, exam)))
