"""The study's SQLite file. Each action is one transaction, with a row in the history."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from octcadx.errors import NO_RIGHT, NO_SPACE, UserError
from octcadx.language import later, tr
from octcadx.study import backups

FORMAT = 5
_BUSY = later("Another window or command has held the study for too long. Try again.")
_REMEDIES = {
    sqlite3.SQLITE_FULL: NO_SPACE,
    sqlite3.SQLITE_IOERR: later(
        "Its disk may be full or disconnected. See to that, and try again."
    ),
    sqlite3.SQLITE_BUSY: _BUSY,
    **dict.fromkeys((sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN), NO_RIGHT),
}


def damage_of(file: Path) -> str:
    words = later(
        "{file}: damaged. Go back to its last backup with Restore, or with `octcadx restore`."
    )
    return tr(words, file=file)


class Database:
    """Connects for each use, so any thread or process may call it.

    It keeps SQLite's rollback journal: WAL fails on the network shares where clinics keep studies.
    """

    def __init__(self, file: Path, author: str) -> None:
        self.file = file
        self.author = author
        self.keeps_backups = True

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

    def refuse_later(self) -> None:
        found = 0
        with suppress(UserError):  # whoever goes on to use it will hear of that
            found = self.rows("PRAGMA user_version")[0][0]
        if found > FORMAT:
            raise UserError(
                tr("{file}: made by a later version of octcadx. Please upgrade.", file=self.file)
            )

    def bring_up_to_date(self) -> None:
        self.refuse_later()
        found = self.rows("PRAGMA user_version")[0][0]
        if found < 1:
            empty = tr("{file}: the file is empty or is not a study.", file=self.file)
            raise UserError(damage_of(self.file) if backups.backups_of(self.file) else empty)
        if found < FORMAT:
            with self.transaction() as sql:
                _migrate(sql)

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._connect() as sql:
            return sql.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connect() as sql, sql:
            if self.keeps_backups:  # first, so that nothing more is entrusted to a damaged file
                backups.back_up_if_due(self.file)
            sql.execute("BEGIN IMMEDIATE")
            yield sql
            if self.keeps_backups and sql.total_changes:
                backups.note_change(self.file)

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
            if backups.backups_of(self.file):
                raise UserError(damage_of(self.file))
            raise UserError(
                tr("{file}: the study's file is gone. Is its drive connected?", file=self.file)
            )
        try:
            with closing(
                sqlite3.connect(self.file, backups.BUSY_SECONDS, isolation_level=None)
            ) as sql:
                sql.execute("PRAGMA foreign_keys = ON")
                yield sql
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # our fault, not the user's
        except sqlite3.DatabaseError as error:
            if backups.is_damage(error):
                raise UserError(damage_of(self.file)) from error
            cause = tr("{file}: {error}. Nothing was changed.", file=self.file, error=error)
            remedy = _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
            raise UserError(f"{cause} {tr(remedy)}" if remedy else cause) from error


def timestamp(time: datetime) -> str:
    """As the history has it: text that sorts as time does."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds")


def record_as(sql: sqlite3.Connection, author: str, time: str, kind: str, **detail: object) -> int:
    query = "INSERT INTO history (time, author, kind, detail) VALUES (?, ?, ?, ?)"
    return sql.execute(query, (time, author, kind, json.dumps(detail))).lastrowid or 0


def _migrate(sql: sqlite3.Connection) -> None:
    """Apply each later format's files, in the order of their names, within the caller's transaction."""
    (found,) = sql.execute("PRAGMA user_version").fetchone()
    scripts = {
        (int(re.split(r"\D", file.name)[0]), file.name): file
        for file in files("octcadx.study").joinpath("schema").iterdir()
        if file.name.endswith(".sql")
    }
    for (number, _), script in sorted(scripts.items()):
        # One by one, since executescript would commit first, and let another process in.
        for statement in script.read_text("utf-8").split(";\n") if number > found else ():
            sql.execute(statement)
    sql.execute(f"PRAGMA user_version = {FORMAT}")
