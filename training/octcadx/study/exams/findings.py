"""Each volume's finding, stored so that an exam can be read without its files or its model."""

import sqlite3
from datetime import datetime
from typing import NamedTuple

from octcadx.diagnosis.finding import VolumeFinding
from octcadx.study.database import Database, timestamp

NO_MODEL = 0
"""Stands for the model's id in a finding that comes from the quality check alone."""
MODEL_OF_EXAM = "coalesce(exams.model, (SELECT id FROM models WHERE active AND role = 'verdict'))"
"""SQL for the model whose findings count: the one the exam was signed with, or the active one."""

_UNSCORED = f"""
    SELECT scans.id, coalesce({MODEL_OF_EXAM}, {NO_MODEL}) AS wanted, exam,
        scans.id IN (SELECT scan FROM arrivals) FROM scans JOIN exams ON exam = exams.id
    WHERE NOT EXISTS (SELECT 1 FROM findings WHERE digest = scans.digest AND model = wanted)
    ORDER BY scans.id IN (SELECT scan FROM arrivals WHERE time > ?) DESC, day DESC, exam DESC, taken
"""


class ScanAwaitingScore(NamedTuple):
    """A scan that has no finding from its exam's model."""

    scan: int
    model: int
    exam: int
    from_watched_folder: bool


class FindingRepository:
    """The findings of a study, by model and by the digest of the volume's pixels."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, model: int, digest: str) -> VolumeFinding | None:
        query = "SELECT json FROM findings WHERE model = ? AND digest = ?"
        rows = self._database.rows(query, model, digest)
        return VolumeFinding.model_validate_json(rows[0][0]) if rows else None

    def store(self, model: int, digest: str, finding: VolumeFinding) -> None:
        with self._database.transaction() as sql:
            write_finding(sql, model, digest, finding)

    def unscored(self, recent: datetime) -> list[ScanAwaitingScore]:
        """The scans to score, those of the latest exams first.

        Scans that arrived after `recent` come before all others, because a device with a wrong
        clock may have dated them long ago.
        """
        return list(map(ScanAwaitingScore._make, self._database.rows(_UNSCORED, timestamp(recent))))

    def revision(self) -> int:
        """A number that changes whenever a finding is stored or an action is recorded."""
        query = """SELECT (SELECT coalesce(max(id), 0) FROM history)
            + (SELECT coalesce(max(rowid), 0) FROM findings)"""
        return int(self._database.rows(query)[0][0])


def write_finding(sql: sqlite3.Connection, model: int, digest: str, finding: VolumeFinding) -> None:
    """Store a finding, unless there is one already: a stored finding never changes."""
    row = model, digest, finding.model_dump_json()
    sql.execute("INSERT OR IGNORE INTO findings VALUES (?, ?, ?)", row)


def write_viewing(sql: sqlite3.Connection, scan: int, model: int) -> None:
    """Record that someone has opened this model's finding for the scan."""
    sql.execute("INSERT OR IGNORE INTO viewings VALUES (?, ?)", (scan, model))
