"""Functions that add and change scans within the caller's transaction."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from octcadx.study import patients
from octcadx.study.exams.visits import split_exam


class StoredScan(NamedTuple):
    """What the study holds for a scan just after `add_scan`."""

    id: int
    patient_key: str | None
    patient_stated: bool
    is_incomplete: bool
    is_new: bool


def count_scans(sql: sqlite3.Connection) -> int:
    return int(sql.execute("SELECT count(*) FROM scans").fetchone()[0])


def patient_of_digest(sql: sqlite3.Connection, digest: str) -> str | None:
    query = "SELECT name FROM scans JOIN patients ON patient = key WHERE digest = ?"
    row = sql.execute(query, (digest,)).fetchone()
    return row[0] if row else None


def add_scan(
    sql: sqlite3.Connection,
    action: int,
    *,
    digest: str,
    frames: int,
    synthetic: bool,
    taken: str,
    arrived: int,
    folder: str,
) -> StoredScan:
    """Add a scan, unless the study already has one with this digest."""
    is_new = sql.execute(
        "INSERT OR IGNORE INTO scans (digest, frames, synthetic, added, taken, arrived, folder) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        (digest, frames, synthetic, action, taken, arrived, folder),
    ).rowcount
    query = "SELECT id, patient, patient_stated, completed_by FROM scans WHERE digest = ?"
    scan, patient, stated, completed_by = sql.execute(query, (digest,)).fetchone()
    return StoredScan(scan, patient, bool(stated), bool(completed_by), bool(is_new))


def merge_details(
    sql: sqlite3.Connection,
    scan: int,
    *,
    clock: int | None,
    guessed_clock: int | None,
    site: str | None,
    synthetic: bool,
    header_patient: str | None,
) -> None:
    """Update a scan from an import. None erases nothing, and a guess only fills a gap."""
    sql.execute(
        "UPDATE scans SET clock = coalesce(?, clock, ?), site = coalesce(?, site), "
        "synthetic = max(synthetic, ?), header_patient = coalesce(header_patient, ?) WHERE id = ?",
        (clock, guessed_clock, site, synthetic, header_patient, scan),
    )


def add_locations(sql: sqlite3.Connection, scan: int, paths: Iterable[str]) -> None:
    """Record stored paths of a scan. The last one becomes the scan's current path."""
    rows = [(scan, path) for path in paths]
    sql.executemany("INSERT OR REPLACE INTO locations (scan, path) VALUES (?, ?)", rows)


def mark_day_stated(sql: sqlite3.Connection, scan: int) -> None:
    sql.execute("UPDATE scans SET day_stated = 1 WHERE id = ?", (scan,))


def assign_patient(sql: sqlite3.Connection, scan: int, name: str, stated: bool) -> None:
    """Give a scan to a patient. `stated` is true if a person named the patient.

    If a run may have used the scan, a new patient takes the split that the scan was in.
    """
    key = patients.patient_key(name)
    old_key, split, used = sql.execute(
        """SELECT key, coalesce(split, 'train'),
            coalesce(settled, added < (SELECT max(action) FROM runs))
        FROM scans LEFT JOIN patients ON patient = key WHERE scans.id = ?""",
        (scan,),
    ).fetchone()
    if used:
        sql.execute("INSERT OR IGNORE INTO patients VALUES (?, ?, ?, 0, 1)", (key, name, split))
    patients.add_patient(sql, name)
    sql.execute(
        "UPDATE scans SET patient = ?, patient_stated = ?, once_test = once_test OR ? WHERE id = ?",
        (key, stated, bool(used and split == "test" and old_key != key), scan),
    )


def ensure_own_exam(sql: sqlite3.Connection, scans: Sequence[int]) -> None:
    """Move these scans to a new exam, unless they already make up exactly one exam."""
    (exam,) = sql.execute("SELECT exam FROM scans WHERE id = ?", (scans[0],)).fetchone()
    in_exam = sql.execute("SELECT id FROM scans WHERE exam = ?", (exam,))
    if {scan for (scan,) in in_exam} != set(scans):
        split_exam(sql, exam, scans)
