"""Which exam a scan belongs to: its patient's, on the day that it was taken."""

import sqlite3
from datetime import date, datetime

# A scan this soon after another of hers is of the same visit, though midnight lies between.
_VISIT_HOURS = 3


def file_under_exam(sql: sqlite3.Connection, scan_id: int, day: date | None = None) -> None:
    """Call it when a scan is new, or its patient or day has changed."""
    patient, name, taken, was, was_patient, was_day = sql.execute(
        """SELECT key, patients.name, taken, exam, exams.patient, day FROM scans
        LEFT JOIN patients ON scans.patient = key LEFT JOIN exams ON exam = exams.id
        WHERE scans.id = ?""",
        (scan_id,),
    ).fetchone()
    when = day.isoformat() if day else was_day or _day_of_visit(sql, patient, taken)
    if was and (patient, when) == (was_patient, was_day):
        return
    known = "SELECT id FROM exams WHERE patient = ? AND day = ?"
    new = "INSERT INTO exams (patient, name, day) VALUES (?, ?, ?)"
    (exam,) = sql.execute(known, (patient, when)).fetchone() or (
        sql.execute(new, (patient, name, when)).lastrowid or 0,
    )
    sql.execute("UPDATE scans SET exam = ? WHERE id = ?", (exam, scan_id))
    if was:
        _close_if_empty(sql, was, exam)


def replace_in_exam(sql: sqlite3.Connection, part: int, whole: int) -> None:
    """A scan that proves to be the beginning of another is no volume of its own."""
    query = "SELECT exam FROM scans WHERE id = ?"
    (was,), (heir,) = (sql.execute(query, (scan,)).fetchone() for scan in (part, whole))
    sql.execute("UPDATE scans SET exam = NULL WHERE id = ?", (part,))
    if was:
        _close_if_empty(sql, was, heir)


def _day_of_visit(sql: sqlite3.Connection, patient: str | None, taken: str) -> str:
    (day,) = sql.execute(
        """SELECT day FROM scans JOIN exams ON exam = exams.id
        WHERE scans.patient = ? AND abs(julianday(taken) - julianday(?)) * 24 < ?
        ORDER BY scans.id DESC""",
        (patient, taken, _VISIT_HOURS),
    ).fetchone() or (datetime.fromisoformat(taken).astimezone().date().isoformat(),)
    return str(day)


def _close_if_empty(sql: sqlite3.Connection, exam: int, heir: int) -> None:
    """Her drafts follow the last scan. A signature keeps the exam, and a biopsy its patient."""

    def has(table: str) -> bool:
        return bool(sql.execute(f"SELECT 1 FROM {table} WHERE exam = ?", (exam,)).fetchone())

    if has("scans") or has("signatures"):
        return
    query = "SELECT conclusion, patient FROM exams WHERE id = ?"
    (draft, patient), (hers, other) = (sql.execute(query, (e,)).fetchone() for e in (exam, heir))
    conclusions = ("", exam), ("\n".join(filter(None, (hers, draft))), heir)
    sql.executemany("UPDATE exams SET conclusion = ? WHERE id = ?", conclusions)
    sql.execute("UPDATE overrules SET exam = ? WHERE exam = ?", (heir, exam))
    if patient in (None, other):
        sql.execute("UPDATE OR IGNORE biopsies SET exam = ? WHERE exam = ?", (heir, exam))
    sql.execute("DELETE FROM biopsies WHERE exam = ? AND diagnosis IS NULL", (exam,))
    if not has("biopsies"):
        sql.execute("DELETE FROM exams WHERE id = ?", (exam,))
