"""Which exam a scan belongs to. Where this is a guess, `clinic/visit_questions.py` asks."""

import sqlite3
from collections.abc import Iterable
from datetime import date, datetime

from more_itertools import map_reduce

from octcadx.study.exams.overrules import move_overrules

VISIT_HOURS = 3
"""A patient's scans that are this close in time are one visit, even across midnight."""
MAX_RESCANS = 2
"""If more positions than this were scanned twice, a second visit is likelier than rescans."""

_LIKELIEST_EXAM = """
    SELECT exams.id FROM exams LEFT JOIN scans ON exam = exams.id AND scans.id != :scan
    WHERE exams.patient = :patient AND CASE
        WHEN :day NOT NULL THEN day = :day
        WHEN day_stated OR taken IS NULL THEN day = :written
            OR folder = :folder AND abs(julianday(taken) - julianday(:taken)) * 24 < :hours
        ELSE abs(julianday(taken) - julianday(:taken)) * 24 < :hours END
    ORDER BY folder = :folder DESC, abs(julianday(taken) - julianday(:taken)) NULLS LAST
    LIMIT 1
"""


def assign_to_exam(sql: sqlite3.Connection, scan_id: int, day: date | None = None) -> None:
    """Put a scan in the right exam, when it is new or its patient or day has changed."""
    patient, name, taken, folder, old_exam, old_patient, old_day = sql.execute(
        """SELECT key, patients.name, taken, folder, exam, exams.patient, day FROM scans
        LEFT JOIN patients ON scans.patient = key LEFT JOIN exams ON exam = exams.id
        WHERE scans.id = ?""",
        (scan_id,),
    ).fetchone()
    known_day = day.isoformat() if day else old_day
    if old_exam and (patient, known_day) == (old_patient, old_day):
        return
    written = datetime.fromisoformat(taken).astimezone().date().isoformat()
    values = {"scan": scan_id, "patient": patient, "taken": taken, "folder": folder}
    values |= {"day": known_day, "written": written, "hours": VISIT_HOURS}
    likeliest = sql.execute(_LIKELIEST_EXAM, values).fetchone()
    exam = likeliest[0] if likeliest else _new_exam(sql, patient, name, known_day or written)
    move_scans(sql, [scan_id], exam)
    if not old_exam:
        _split_by_folder(sql, exam, folder)


def move_scans(sql: sqlite3.Connection, scans: Iterable[int], exam: int) -> None:
    for scan in scans:
        (old_exam,) = sql.execute("SELECT exam FROM scans WHERE id = ?", (scan,)).fetchone()
        sql.execute("UPDATE scans SET exam = ? WHERE id = ?", (exam, scan))
        if old_exam:
            _close_if_empty(sql, old_exam, exam)


def split_exam(sql: sqlite3.Connection, exam: int, scans: Iterable[int]) -> int:
    """Give these scans an exam of their own, on the same day, and return it."""
    query = "SELECT patient, name, day FROM exams WHERE id = ?"
    other = _new_exam(sql, *sql.execute(query, (exam,)).fetchone())
    move_scans(sql, scans, other)
    return other


def replace_in_exam(sql: sqlite3.Connection, part: int, whole: int) -> None:
    """Take a scan out of its exam, because it has proved to be only the beginning of another."""
    query = "SELECT exam FROM scans WHERE id = ?"
    (old_exam,), (target,) = (sql.execute(query, (scan,)).fetchone() for scan in (part, whole))
    sql.execute("UPDATE scans SET exam = NULL, completed_by = ? WHERE id = ?", (whole, part))
    sql.execute("DELETE FROM twins WHERE ? IN (scan, other)", (part,))
    if old_exam:
        _close_if_empty(sql, old_exam, target)


def has_annotations(sql: sqlite3.Connection, scan: int) -> bool:
    """Whether a person has given the scan a label, a mask, a verdict or a diagnosis."""
    tables = "labels", "masks", "overrules", "pathology"
    return any(sql.execute(f"SELECT 1 FROM {x} WHERE scan = ?", (scan,)).fetchone() for x in tables)


def _new_exam(sql: sqlite3.Connection, patient: str | None, name: str | None, day: str) -> int:
    query = "INSERT INTO exams (patient, name, day) VALUES (?, ?, ?)"
    return sql.execute(query, (patient, name, day)).lastrowid or 0


def _split_by_folder(sql: sqlite3.Connection, exam: int, folder: str) -> None:
    """Copying gives two visits the same file times, but their folders still tell them apart."""
    query = "SELECT folder, id, clock, added FROM scans WHERE exam = ?"
    folders = map_reduce(sql.execute(query, (exam,)), lambda row: row[0], lambda row: row[1:])
    scans, clocks, added = zip(*folders.pop(folder), strict=True)
    repeated = ({clock for _, clock, _ in rows if clock} & set(clocks) for rows in folders.values())
    if all(len(both) <= MAX_RESCANS for both in repeated):
        return
    confirmed = """SELECT one_visit >= ?2 OR EXISTS (
        SELECT 1 FROM signatures WHERE exam = ?1 AND action > ?3) FROM exams WHERE id = ?1"""
    if not sql.execute(confirmed, (exam, min(scans), min(added))).fetchone()[0]:
        split_exam(sql, exam, scans)


def _close_if_empty(sql: sqlite3.Connection, exam: int, target: int) -> None:
    """Delete an exam that has lost its last scan, and move the doctor's drafts to `target`.

    A signed exam is kept. So is one whose biopsies would otherwise move to another patient.
    """

    def has(table: str) -> bool:
        return bool(sql.execute(f"SELECT 1 FROM {table} WHERE exam = ?", (exam,)).fetchone())

    if has("scans") or has("signatures"):
        return
    query = "SELECT conclusion, patient FROM exams WHERE id = ?"
    draft, patient = sql.execute(query, (exam,)).fetchone()
    target_draft, target_patient = sql.execute(query, (target,)).fetchone()
    conclusions = ("", exam), ("\n".join(filter(None, (target_draft, draft))), target)
    sql.executemany("UPDATE exams SET conclusion = ? WHERE id = ?", conclusions)
    move_overrules(sql, exam, target)
    if patient in (None, target_patient):
        sql.execute("UPDATE OR IGNORE biopsies SET exam = ? WHERE exam = ?", (target, exam))
        repeated = "(clock, diagnosis) IN (SELECT clock, diagnosis FROM biopsies WHERE exam = ?)"
        sql.execute(f"DELETE FROM biopsies WHERE exam = ? AND {repeated}", (exam, target))
    sql.execute("DELETE FROM biopsies WHERE exam = ? AND diagnosis IS NULL", (exam,))
    if not has("biopsies"):
        sql.execute("DELETE FROM separate_visits WHERE ? IN (exam, other)", (exam,))
        sql.execute("DELETE FROM exams WHERE id = ?", (exam,))
