"""Each exam's stored row of the worklist. Triggers mark a row stale when its exam changes."""

import sqlite3
from datetime import date, datetime
from typing import NamedTuple

from octcadx.study.database import Database, timestamp
from octcadx.text import normalise_name

_STALE = "SELECT id FROM exams WHERE stale LIMIT ?"
_MATCHING = """
    FROM exams WHERE line IS NOT NULL AND state = coalesce(?2, state)
    AND disputed >= ?3 AND day = coalesce(?4, day)
    AND (?1 = '' OR instr(patient, ?1) OR instr(day, ?1))
"""


class WorklistQueryResult(NamedTuple):
    """The first rows that match a search, as JSON, and how many match in all."""

    rows_json: list[str]
    total: int


class RecentArrival(NamedTuple):
    """A scan from the watched folder, with the row of an exam that it may raise an alert in."""

    scan: int
    row_json: str


def has_stale_rows(database: Database) -> bool:
    return bool(database.rows(_STALE, 1))


def stale_exam_ids(sql: sqlite3.Connection, limit: int) -> list[int]:
    return [exam for (exam,) in sql.execute(_STALE, (limit,))]


def write_row(
    sql: sqlite3.Connection, exam: int, row_json: str, *, state: str, urgency: int, disputed: bool
) -> None:
    """Store an exam's row, with the values that the list is filtered and sorted by."""
    sql.execute(
        "UPDATE exams SET stale = 0, state = ?, urgency = ?, disputed = ?, line = ? WHERE id = ?",
        (state, urgency, disputed, row_json, exam),
    )


def search_rows(
    database: Database,
    search: str,
    state: str | None,
    disputed: bool,
    day: date | None,
    limit: int | None,
) -> WorklistQueryResult:
    """The rows that match, the most urgent first."""
    values = normalise_name(search), state, disputed, day and day.isoformat()
    query = f"SELECT line {_MATCHING} ORDER BY urgency, day DESC, id DESC LIMIT ?5"
    with database.snapshot() as sql:
        rows = [row for (row,) in sql.execute(query, (*values, limit or -1))]
        (total,) = sql.execute(f"SELECT count(*) {_MATCHING}", values).fetchone()
    return WorklistQueryResult(rows, total)


def recent_arrivals(database: Database, since: datetime) -> list[RecentArrival]:
    """The newest scans first, each with every row of its patient that has any alerts."""
    query = """SELECT scan, line FROM arrivals JOIN scans ON scan = scans.id
        JOIN exams ON exam = exams.id OR scans.patient = exams.patient
        WHERE time > ? AND json_array_length(line, '$.alerts')
        GROUP BY scan, exams.id ORDER BY arrived DESC, taken DESC"""
    return list(map(RecentArrival._make, database.rows(query, timestamp(since))))
