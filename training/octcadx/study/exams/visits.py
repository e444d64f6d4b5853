"""Which exam a scan belongs to. Where this has to guess, `clinic/questions.py` asks a person."""

import sqlite3
from collections.abc import Iterable
from datetime import date, datetime

from more_itertools import map_reduce

from octcadx.diagnosis.patient import STATUSES

VISIT_HOURS = 3
"""A scan this soon after another of hers is of the same visit, though midnight lies between."""
MOST_RESCANS = 2
"""More positions than this, each scanned twice, are likelier a second visit than rescans."""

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


def file_under_exam(sql: sqlite3.Connection, scan_id: int, day: date | None = None) -> None:
    """Call it when a scan is new, or its patient or day has changed."""
    patient, name, taken, folder, was, was_patient, was_day = sql.execute(
        """SELECT key, patients.name, taken, folder, exam, exams.patient, day FROM scans
        LEFT JOIN patients ON scans.patient = key LEFT JOIN exams ON exam = exams.id
        WHERE scans.id = ?""",
        (scan_id,),
    ).fetchone()
    known_day = day.isoformat() if day else was_day
    if was and (patient, known_day) == (was_patient, was_day):
        return
    written = datetime.fromisoformat(taken).astimezone().date().isoformat()
    about = {"scan": scan_id, "patient": patient, "taken": taken, "folder": folder}
    about |= {"day": known_day, "written": written, "hours": VISIT_HOURS}
    (exam,) = sql.execute(_LIKELIEST_EXAM, about).fetchone() or (
        _new_exam(sql, patient, name, known_day or written),
    )
    move_scans(sql, [scan_id], exam)
    if not was:
        _part_by_folder(sql, exam, folder)


def move_scans(sql: sqlite3.Connection, scans: Iterable[int], exam: int) -> None:
    for scan in scans:
        (was,) = sql.execute("SELECT exam FROM scans WHERE id = ?", (scan,)).fetchone()
        sql.execute("UPDATE scans SET exam = ? WHERE id = ?", (exam, scan))
        if was:
            _close_if_empty(sql, was, exam)


def split_off(sql: sqlite3.Connection, exam: int, scans: Iterable[int]) -> int:
    """Give these scans an exam of their own, on the same day, and return it."""
    query = "SELECT patient, name, day FROM exams WHERE id = ?"
    other = _new_exam(sql, *sql.execute(query, (exam,)).fetchone())
    move_scans(sql, scans, other)
    return other


def replace_in_exam(sql: sqlite3.Connection, part: int, whole: int) -> None:
    """A scan that proves to be the beginning of another is no volume of its own."""
    query = "SELECT exam FROM scans WHERE id = ?"
    (was,), (heir,) = (sql.execute(query, (scan,)).fetchone() for scan in (part, whole))
    sql.execute("UPDATE scans SET exam = NULL, completed_by = ? WHERE id = ?", (whole, part))
    sql.execute("DELETE FROM twins WHERE ? IN (scan, other)", (part,))
    if was:
        _close_if_empty(sql, was, heir)


def _new_exam(sql: sqlite3.Connection, patient: str | None, name: str | None, day: str) -> int:
    query = "INSERT INTO exams (patient, name, day) VALUES (?, ?, ?)"
    return sql.execute(query, (patient, name, day)).lastrowid or 0


def _part_by_folder(sql: sqlite3.Connection, exam: int, folder: str) -> None:
    """Copying gives two visits one time, but their folders still tell them apart."""
    query = "SELECT folder, id, clock, added FROM scans WHERE exam = ?"
    folders = map_reduce(sql.execute(query, (exam,)), lambda row: row[0], lambda row: row[1:])
    scans, clocks, added = zip(*folders.pop(folder), strict=True)
    again = ({clock for _, clock, _ in rows if clock} & set(clocks) for rows in folders.values())
    if all(len(both) <= MOST_RESCANS for both in again):
        return
    vouched_for = """SELECT one_visit >= ?2 OR EXISTS (
        SELECT 1 FROM signatures WHERE exam = ?1 AND action > ?3) FROM exams WHERE id = ?1"""
    if not sql.execute(vouched_for, (exam, min(scans), min(added))).fetchone()[0]:
        split_off(sql, exam, scans)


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
    _merge_overrules(sql, exam, heir)
    if patient in (None, other):
        sql.execute("UPDATE OR IGNORE biopsies SET exam = ? WHERE exam = ?", (heir, exam))
        repeated = "(clock, diagnosis) IN (SELECT clock, diagnosis FROM biopsies WHERE exam = ?)"
        sql.execute(f"DELETE FROM biopsies WHERE exam = ? AND {repeated}", (exam, heir))
    sql.execute("DELETE FROM biopsies WHERE exam = ? AND diagnosis IS NULL", (exam,))
    if not has("biopsies"):
        sql.execute("DELETE FROM separate_visits WHERE ? IN (exam, other)", (exam,))
        sql.execute("DELETE FROM exams WHERE id = ?", (exam,))


def _merge_overrules(sql: sqlite3.Connection, exam: int, heir: int) -> None:
    """If both exams have a person's result for the patient, the worse one holds."""
    latest = "SELECT verdict, exam FROM overrules WHERE exam = ? ORDER BY action DESC"
    given = [row for one in (exam, heir) if (row := sql.execute(latest, (one,)).fetchone())]
    if len(given) > 1:
        _, milder = max(given, key=lambda row: (*STATUSES, None).index(row[0]))
        sql.execute("UPDATE overrules SET exam = NULL WHERE exam = ?", (milder,))
    sql.execute("UPDATE overrules SET exam = ? WHERE exam = ?", (heir, exam))
