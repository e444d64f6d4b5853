"""The study's SQLite file: connections, transactions and migrations."""

import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from octcadx.errors import DISK_FULL, NO_WRITE_PERMISSION, StudyDamagedError, UserError
from octcadx.language import tr, tr_noop
from octcadx.permissions import create_file
from octcadx.study.history import ActionKind, last_action, last_action_of_kinds, record_action
from octcadx.study.recovery import backups, mirroring, second_disk
from octcadx.study.recovery.statements import RecordingConnection

FORMAT = 5
_OLDEST_FORMAT = 4
_BUSY = tr_noop("The study is busy in another window or command. Wait a moment, and try again.")
_REMEDIES = {
    sqlite3.SQLITE_FULL: DISK_FULL,
    sqlite3.SQLITE_IOERR: tr_noop(
        "The study's disk may be full or disconnected. Check the disk, and try again."
    ),
    sqlite3.SQLITE_BUSY: _BUSY,
    **dict.fromkeys((sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN), NO_WRITE_PERMISSION),
}


def require_supported_format(file: Path, found: int) -> None:
    """Raise a `UserError` for a format that is too old or too new. An empty file has format 0."""
    if found > FORMAT:
        message = tr_noop(
            "{file}: this study was made by a later version of octcadx. Upgrade octcadx to open it."
        )
        raise UserError(tr(message, file=file))
    if 0 < found < _OLDEST_FORMAT:
        message = tr_noop(
            "{file}: this study was made before octcadx 0.1.0, and is too old for this version. "
            "Nothing was changed. Open it once with octcadx 0.1.0, and then try again."
        )
        raise UserError(tr(message, file=file))


def has_backups(file: Path) -> bool:
    """Whether the study has a backup of its own, or a second disk."""
    return bool(backups.backups_of(file)) or second_disk.is_chosen(file)


class Database:
    """A study's SQLite file. It connects for each use, so any thread or process may call it.

    It uses SQLite's rollback journal, because WAL fails on the network shares that clinics use.
    """

    def __init__(self, file: Path, author: str) -> None:
        self.file = file
        self.author = author
        self.keeps_backups = True

    def create(self, settings: str) -> None:
        """Create the file with the current schema and these JSON settings."""
        draft = self.file.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        create_file(draft).close()
        with Database(draft, self.author)._connect(sqlite3.Connection) as sql:
            sql.execute("BEGIN")
            _run_schema_files(sql)
            sql.execute("INSERT INTO settings VALUES (?)", (settings,))
            sql.commit()
        draft.replace(self.file)

    def check_format(self) -> None:
        """Refuse a study whose format is not supported, without changing anything."""
        found = 0
        with suppress(UserError):  # an unreadable file is reported when it is next used
            found = self.rows("PRAGMA user_version")[0][0]
        require_supported_format(self.file, found)

    def migrate(self) -> None:
        """Back up a study of an older format and upgrade it. Call `check_format` first."""
        found = self.rows("PRAGMA user_version")[0][0]
        if found < 1:
            empty = tr("{file}: the file is empty or is not a study.", file=self.file)
            raise StudyDamagedError(self.file) if has_backups(self.file) else UserError(empty)
        if found < FORMAT:
            with self._connect(sqlite3.Connection):  # turns SQLite's errors into messages
                backups.try_to_back_up(self.file)
            with self.transaction() as sql:
                _run_schema_files(sql)

    def rows(self, query: str, *values: object) -> list[Any]:
        """Run a query that only reads. Changes need `transaction`, or the journal misses them."""
        with self._connect(sqlite3.Connection) as sql:
            return sql.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """A write transaction, which is added to the journal and committed when the block ends."""
        with self._connect(RecordingConnection) as sql, sql:
            if self.keeps_backups:  # first, so that nothing is written to a damaged file
                backups.back_up_if_due(sql, self.file)
            sql.begin()
            parent = backups.position_of(sql)
            yield sql
            if self.keeps_backups and sql.has_changes():
                backups.commit(sql, self.file, parent)
                mirroring.wake(self.file)

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """A read transaction, for several queries that must see the same state."""
        with self._connect(sqlite3.Connection) as sql, sql:
            sql.execute("BEGIN")
            yield sql

    def record(self, sql: sqlite3.Connection, kind: ActionKind, **detail: object) -> int:
        """Add an action to the history, and return its number."""
        return record_action(sql, self.author, timestamp(datetime.now(UTC)), kind, **detail)

    def has_changed(self, kinds: Collection[ActionKind], since: int) -> bool:
        """Whether an action of these kinds has been recorded after the action numbered `since`."""
        with self._connect(sqlite3.Connection) as sql:
            return last_action_of_kinds(sql, kinds, since) > 0

    def last_action(self) -> int:
        with self._connect(sqlite3.Connection) as sql:
            return last_action(sql)

    def erase_action_times(self, placeholder: datetime) -> None:
        """Give every action the same time, and leave no trace of the real times in the file."""
        with self.transaction() as sql:
            sql.execute("UPDATE history SET time = ?", (timestamp(placeholder),))
        self.rows("VACUUM")

    @contextmanager
    def _connect[Connection: sqlite3.Connection](
        self, connection_type: type[Connection]
    ) -> Iterator[Connection]:
        # SQLite would otherwise make a new, empty file in its place.
        if not self.file.is_file():
            if has_backups(self.file):
                raise StudyDamagedError(self.file)
            message = tr_noop(
                "{file}: the study's file is gone. Check that its drive is connected."
            )
            raise UserError(tr(message, file=self.file))
        try:
            with closing(
                connection_type(self.file, timeout=backups.BUSY_SECONDS, isolation_level=None)
            ) as sql:
                sql.execute("PRAGMA foreign_keys = ON")
                yield sql
        except sqlite3.IntegrityError, sqlite3.ProgrammingError:
            raise  # a bug, which the user cannot fix
        except sqlite3.DatabaseError as error:
            if backups.is_damage(error):
                raise StudyDamagedError(self.file) from error
            message = tr_noop(
                "{file}: the study could not be read or written ({error}). Nothing was changed."
            )
            cause = tr(message, file=self.file, error=error)
            remedy = _REMEDIES.get(backups.error_code(error))
            raise UserError(f"{cause} {tr(remedy)}" if remedy else cause) from error


def timestamp(time: datetime) -> str:
    """A time as the history stores it: UTC text that sorts in the order of time."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds")


def _run_schema_files(sql: sqlite3.Connection) -> None:
    """Run the files of each later format in name order, within the caller's transaction."""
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
