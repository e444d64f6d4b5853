"""The pathology of exams. The schema's views decide which of two entries for one place holds."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from octcadx.diagnosis.patient import FrozenModel

_CURRENT_BIOPSIES = """
    SELECT action, exam, nullif(clock, 0), NULL, diagnosis FROM place_diagnoses
    WHERE exam IN (SELECT value FROM json_each(?1))
    UNION ALL
    SELECT action, exam, clock, CASE WHEN clock IS NULL THEN scan END, diagnosis FROM scan_diagnoses
    WHERE exam IN (SELECT value FROM json_each(?1))
    ORDER BY 1
"""


class Biopsy(FrozenModel):
    """A pathology result for one clock position, or for the patient if it has no position."""

    clock: int | None
    diagnosis: str
    scan: int | None = None
    """The scan that the result was given for, if that scan's position is not known."""


def biopsies_of(sql: sqlite3.Connection, exam_ids: Sequence[int]) -> dict[int, list[Biopsy]]:
    """Each exam's biopsies, in the order in which they were entered."""
    by_exam = defaultdict[int, list[Biopsy]](list)
    for _, exam, clock, scan, diagnosis in sql.execute(_CURRENT_BIOPSIES, (json.dumps(exam_ids),)):
        if (biopsy := Biopsy(clock=clock, diagnosis=diagnosis, scan=scan)) not in by_exam[exam]:
            by_exam[exam].append(biopsy)
    return by_exam


def write_biopsy(
    sql: sqlite3.Connection, action: int, exam: int, clock: int | None, diagnosis: str | None
) -> None:
    """Set the diagnosis at one position. None withdraws it."""
    row = exam, clock or 0, diagnosis, action
    sql.execute("INSERT OR REPLACE INTO biopsies VALUES (?, ?, ?, ?)", row)


def conflicting_diagnoses(sql: sqlite3.Connection, exam: int, other: int) -> list[str]:
    """Two exams' diagnoses at a position where they differ. Empty if they never do."""
    query = """SELECT one.diagnosis, two.diagnosis FROM place_diagnoses AS one
        JOIN place_diagnoses AS two USING (clock)
        WHERE one.exam = ? AND two.exam = ? AND one.diagnosis != two.diagnosis"""
    return list(sql.execute(query, (exam, other)).fetchone() or ())


def diagnosis_covering(sql: sqlite3.Connection, exam: int, scans: Sequence[int]) -> str | None:
    """A diagnosis that was entered after one of these scans arrived, and could refer to it."""
    query = """SELECT diagnosis FROM place_diagnoses AS biopsy JOIN scans
        ON biopsy.clock IN (0, scans.clock) AND action > added
        WHERE biopsy.exam = ? AND scans.id IN (SELECT value FROM json_each(?))"""
    return next(
        (name for (name,) in sql.execute(query, (exam, json.dumps(scans))).fetchall()), None
    )
