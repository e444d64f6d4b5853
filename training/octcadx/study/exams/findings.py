"""Each volume's finding, stored so that an exam needs neither its files nor a model."""

import sqlite3

from octcadx.diagnosis.finding import VolumeFinding
from octcadx.study.database import Database

QUALITY_ALONE = 0
"""In place of a model's number."""


class FindingRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, model: int, digest: str) -> VolumeFinding | None:
        query = "SELECT json FROM findings WHERE model = ? AND digest = ?"
        rows = self._database.rows(query, model, digest)
        return VolumeFinding.model_validate_json(rows[0][0]) if rows else None

    def store(self, model: int, digest: str, finding: VolumeFinding) -> None:
        with self._database.transaction() as sql:
            write_finding(sql, model, digest, finding)


def write_finding(sql: sqlite3.Connection, model: int, digest: str, finding: VolumeFinding) -> None:
    row = model, digest, finding.model_dump_json()
    sql.execute("INSERT OR IGNORE INTO findings VALUES (?, ?, ?)", row)
