"""The study's SQLite file. Each action is one transaction, with a row in the history."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from octcadx.errors import UserError
from octcadx.language import tr

FORMAT = 3
_BUSY_SECONDS = 30


class Database:
    """Connects for each use, so any thread or process may call it.

    It keeps SQLite's rollback journal: WAL fails on the network shares where clinics keep studies.
    """

    def __init__(self, file: Path, author: str) -> None:
        self.file = file
        self.author = author

    def create(self, settings: str) -> None:
        draft = self.file.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        draft.touch()
        with Database(draft, self.author)._connect() as sql:
            sql.execute("BEGIN")
            _migrate(sql)
            sql.execute("INSERT INTO settings VALUES (?)", (settings,))
            sql.commit()
        draft.replace(self.file)

    def bring_up_to_date(self) -> None:
        found = self.rows("PRAGMA user_version")[0][0]
        if found > FORMAT:
            raise UserError(
                tr("{file}: made by a later version of octcadx. Please upgrade.", file=self.file)
            )
        if found < 1:
            raise UserError(tr("{file}: the file is empty or is not a study.", file=self.file))
        if found < FORMAT:
            with self.transaction() as sql:
                _migrate(sql)

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._connect() as sql:
            return sql.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connect() as sql, sql:
            sql.execute("BEGIN IMMEDIATE")
            yield sql

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """For several queries that must agree."""
        with self._connect() as sql, sql:
            sql.execute("BEGIN")
            yield sql

    def record(self, sql: sqlite3.Connection, kind: str, **detail: object) -> int:
        """Add an action to the history, and return its number."""
        return record_as(sql, self.author, timestamp(datetime.now(UTC)), kind, **detail)

    def last_action(self) -> int:
        return int(self.rows("SELECT coalesce(max(id), 0) FROM history")[0][0])

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        # SQLite would otherwise make a new, empty file in its place.
        if not self.file.is_file():
            raise UserError(
                tr("{file}: the study's file is gone. Is its drive connected?", file=self.file)
            )
        try:
            with closing(sqlite3.connect(self.file, _BUSY_SECONDS, isolation_level=None)) as sql:
                sql.execute("PRAGMA foreign_keys = ON")
                yield sql
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # our fault, not the user's
        except sqlite3.DatabaseError as error:
            raise UserError(
                tr("{file}: {error}. Nothing was changed.", file=self.file, error=error)
            ) from error


def timestamp(time: datetime) -> str:
    """As the history has it: text that sorts as time does."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds")


def record_as(sql: sqlite3.Connection, author: str, time: str, kind: str, **detail: object) -> int:
    query = "INSERT INTO history (time, author, kind, detail) VALUES (?, ?, ?, ?)"
    return sql.execute(query, (time, author, kind, json.dumps(detail))).lastrowid or 0


def _migrate(sql: sqlite3.Connection) -> None:
    """Apply each later format's file, within the caller's transaction."""
    (found,) = sql.execute("PRAGMA user_version").fetchone()
    for number in range(found + 1, FORMAT + 1):
        script = files("octcadx.study").joinpath("schema", f"{number}.sql").read_text("utf-8")
        # One by one, since executescript would commit first, and let another process in.
        for statement in script.split(";\n"):
            sql.execute(statement)
    sql.execute(f"PRAGMA user_version = {FORMAT}")
