"""The doctor's verdicts on volumes and on patients. The latest row for each one holds."""

import sqlite3

from octcadx.diagnosis.patient import STATUSES
from octcadx.diagnosis.vote import Verdict

_INSERT = "INSERT INTO overrules VALUES (?, ?, ?, ?, ?, ?)"


def overrule_scan(
    sql: sqlite3.Connection, action: int, scan: int, verdict: Verdict | None, reason: str
) -> None:
    """Store the doctor's verdict on one volume. None withdraws the earlier one."""
    sql.execute(_INSERT, (action, scan, None, verdict, reason, None))


def overrule_exam(
    sql: sqlite3.Connection,
    action: int,
    exam: int,
    verdict: Verdict | None,
    reason: str,
    basis: str,
) -> None:
    """Store the doctor's result for the patient. `basis` lists the volumes known at the time."""
    sql.execute(_INSERT, (action, None, exam, verdict, reason, basis))


def move_overrules(sql: sqlite3.Connection, exam: int, target: int) -> None:
    """Move an exam's results for the patient to `target`. If both have one, the worse holds."""
    query = "SELECT verdict, exam FROM overrules WHERE exam = ? ORDER BY action DESC"
    latest = [row for one in (exam, target) if (row := sql.execute(query, (one,)).fetchone())]
    if len(latest) > 1:
        _, milder = max(latest, key=lambda row: (*STATUSES, None).index(row[0]))
        sql.execute("UPDATE overrules SET exam = NULL WHERE exam = ?", (milder,))
    sql.execute("UPDATE overrules SET exam = ? WHERE exam = ?", (target, exam))
