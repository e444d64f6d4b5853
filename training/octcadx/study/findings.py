"""Each volume's finding, stored so that an exam needs neither its files nor a model."""

from octcadx.diagnosis.finding import Finding
from octcadx.study.database import Database

QUALITY_ALONE = 0
"""In place of a model's number."""


class Findings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, model: int, digest: str) -> Finding | None:
        query = "SELECT json FROM findings WHERE model = ? AND digest = ?"
        rows = self._database.rows(query, model, digest)
        return Finding.model_validate_json(rows[0][0]) if rows else None

    def store(self, model: int, digest: str, finding: Finding) -> None:
        row = (model, digest, finding.model_dump_json())
        with self._database.transaction() as sql:
            sql.execute("INSERT OR IGNORE INTO findings VALUES (?, ?, ?)", row)
