"""The pathology that comes with imported or copied scans. A doctor's biopsies are in `exams`."""

import sqlite3
from collections.abc import Iterable

from more_itertools import map_reduce

from octcadx.study.database import Database


def scan_pathology(sql: sqlite3.Connection, scan: int) -> str | None:
    """The diagnosis that was imported with the scan, regardless of any later biopsy."""
    row = sql.execute("SELECT diagnosis FROM pathology WHERE scan = ?", (scan,)).fetchone()
    return row[0] if row else None


def write_scan_pathology(sql: sqlite3.Connection, action: int, scan: int, diagnosis: str) -> None:
    sql.execute("INSERT OR REPLACE INTO pathology VALUES (?, ?, ?)", (scan, diagnosis, action))


def biopsies_by_exam(database: Database) -> dict[int | None, list[tuple[int, str]]]:
    """The clock position and diagnosis of each current biopsy, by exam ID."""
    rows = database.rows("SELECT exam, clock, diagnosis FROM place_diagnoses ORDER BY clock")
    return map_reduce(rows, lambda row: row[0], lambda row: row[1:])


def copy_biopsies(
    sql: sqlite3.Connection, action: int, scan: int, biopsies: Iterable[tuple[int, str]]
) -> None:
    """Add biopsies to a scan's exam, at those clock positions that have none yet."""
    sql.executemany(
        "INSERT OR IGNORE INTO biopsies SELECT exam, ?, ?, ? FROM scans WHERE id = ?",
        [(clock, diagnosis, action, scan) for clock, diagnosis in biopsies],
    )
