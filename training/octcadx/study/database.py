"""The study's SQLite file. Each action is one transaction, with a row in the history."""

import json
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from octcadx.errors import NO_RIGHT, NO_SPACE, StudyDamagedError, UserError
from octcadx.language import tr, tr_noop
from octcadx.permissions import create_file
from octcadx.study.history import ActionKind, latest_action
from octcadx.study.recovery import backups, mirroring, second_disk
from octcadx.study.recovery.statements import RecordingConnection

FORMAT = 5
_BUSY = tr_noop("Another window or command has held the study for too long. Try again.")
_REMEDIES = {
    sqlite3.SQLITE_FULL: NO_SPACE,
    sqlite3.SQLITE_IOERR: tr_noop(
        "Its disk may be full or disconnected. See to that, and try again."
    ),
    sqlite3.SQLITE_BUSY: _BUSY,
    **dict.fromkeys((sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN), NO_RIGHT),
}


def refuse_later_format(file: Path, found: int) -> None:
    if found > FORMAT:
        words = tr_noop("{file}: made by a later version of octcadx. Please upgrade.")
        raise UserError(tr(words, file=file))


def has_backups(file: Path) -> bool:
    return bool(backups.backups_of(file)) or second_disk.is_chosen(file)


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
        create_file(draft).close()
        with Database(draft, self.author)._connect(sqlite3.Connection) as sql:
            sql.execute("BEGIN")
            _migrate(sql)
            sql.execute("INSERT INTO settings VALUES (?)", (settings,))
            sql.commit()
        draft.replace(self.file)

    def refuse_later(self) -> None:
        found = 0
        with suppress(UserError):  # whoever goes on to use it will hear of that
            found = self.rows("PRAGMA user_version")[0][0]
        refuse_later_format(self.file, found)

    def bring_up_to_date(self) -> None:
        self.refuse_later()
        found = self.rows("PRAGMA user_version")[0][0]
        if found < 1:
            empty = tr("{file}: the file is empty or is not a study.", file=self.file)
            raise StudyDamagedError(self.file) if has_backups(self.file) else UserError(empty)
        if found < FORMAT:
            with self._connect(sqlite3.Connection):  # which puts damage into words
                backups.try_to_back_up(self.file)
            with self.transaction() as sql:
                _migrate(sql)

    def rows(self, query: str, *values: object) -> list[Any]:
        """For reading. Only what `transaction` changes is in the journal."""
        with self._connect(sqlite3.Connection) as sql:
            return sql.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connect(RecordingConnection) as sql, sql:
            if self.keeps_backups:  # first, so that nothing more is entrusted to a damaged file
                backups.back_up_if_due(sql, self.file)
            sql.begin()
            parent = backups.position_of(sql)
            yield sql
            if self.keeps_backups and sql.has_changes():
                backups.commit(sql, self.file, parent)
                mirroring.wake(self.file)

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """For several queries that must agree."""
        with self._connect(sqlite3.Connection) as sql, sql:
            sql.execute("BEGIN")
            yield sql

    def record(self, sql: sqlite3.Connection, kind: ActionKind, **detail: object) -> int:
        """Add an action to the history, and return its number."""
        return record_as(sql, self.author, timestamp(datetime.now(UTC)), kind, **detail)

    def has_changed(self, kinds: Collection[ActionKind], since: int) -> bool:
        """Whether an action of these kinds has been recorded after the action numbered `since`."""
        with self._connect(sqlite3.Connection) as sql:
            return latest_action(sql, kinds, since) > 0

    def last_action(self) -> int:
        return int(self.rows("SELECT coalesce(max(id), 0) FROM history")[0][0])

    @contextmanager
    def _connect[Connection: sqlite3.Connection](
        self, kind: type[Connection]
    ) -> Iterator[Connection]:
        # SQLite would otherwise make a new, empty file in its place.
        if not self.file.is_file():
            if has_backups(self.file):
                raise StudyDamagedError(self.file)
            raise UserError(
                tr("{file}: the study's file is gone. Is its drive connected?", file=self.file)
            )
        try:
            with closing(
                kind(self.file, timeout=backups.BUSY_SECONDS, isolation_level=None)
            ) as sql:
                sql.execute("PRAGMA foreign_keys = ON")
                yield sql
        except sqlite3.IntegrityError, sqlite3.ProgrammingError:
            raise  # our fault, not the user's
        except sqlite3.DatabaseError as error:
            if backups.is_damage(error):
                raise StudyDamagedError(self.file) from error
            cause = tr("{file}: {error}. Nothing was changed.", file=self.file, error=error)
            remedy = _REMEDIES.get(backups.code_of(error))
            raise UserError(f"{cause} {tr(remedy)}" if remedy else cause) from error


def timestamp(time: datetime) -> str:
    """As the history has it: text that sorts as time does."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds")


def record_as(
    sql: sqlite3.Connection, author: str, time: str, kind: ActionKind, **detail: object
) -> int:
    query = "INSERT INTO history (time, author, kind, detail) VALUES (?, ?, ?, ?)"
    return sql.execute(query, (time, author, kind, json.dumps(detail))).lastrowid or 0


def _migrate(sql: sqlite3.Connection) -> None:
    """Apply each later format's files in name order, within the caller's transaction."""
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
