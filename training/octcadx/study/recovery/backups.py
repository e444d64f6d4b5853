"""Copies of the study's file, and the journal of later changes. Neither relies on the clock."""

import atexit
import errno
import os
import secrets
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from octcadx.errors import UserError, describe_error
from octcadx.files import atomic_path, remove_drafts
from octcadx.language import tr, tr_noop
from octcadx.permissions import make_folder
from octcadx.study.history import last_action
from octcadx.study.recovery import alarms, journal
from octcadx.study.recovery.journal import JournalEntry, JournalPosition
from octcadx.study.recovery.statements import RecordingConnection, format_of
from octcadx.study.settings import Settings

_NEWEST_KEPT, _SPANS = 3, (100, 1_000, 10_000)
_MIN_CHANGES_BETWEEN = 200
_BYTES_PER_CHANGE_BETWEEN = 100_000
"""Backups of a large study are rarer, so that they add about a millisecond to each change."""
_SMALL_BYTES = 20_000_000
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_NO_BACKUP = tr_noop("The study could not be backed up. {cause}")
BUSY_SECONDS = 30

_changed: set[Path] = set()
"""The files that this process has written to since their last backup."""


def folder_of(file: Path) -> Path:
    return file.parent / "backups"


def backups_of(file: Path) -> list[Path]:
    return backups_in(folder_of(file))


def backups_in(folder: Path) -> list[Path]:
    """A folder's backups, newest first. The dated backups of format 4 come last."""
    return [*_numbered(folder), *sorted(_dated(folder), key=_dated_order, reverse=True)]


def number_of(backup: Path) -> int:
    """The number of the last change that a backup holds. It is 0 for a dated backup."""
    name = backup.stem.removeprefix("study ")
    return int(name) if name.isdecimal() else 0


def position_of(sql: sqlite3.Connection) -> JournalPosition:
    return _journal_state(sql)[0]


def set_position(sql: sqlite3.Connection, position: JournalPosition) -> None:
    sql.execute("UPDATE journal_position SET number = ?, token = ?", position)


def commit(sql: RecordingConnection, file: Path, parent: JournalPosition) -> None:
    """Write the transaction, which began at `parent`, to the journal, and only then commit it."""
    folder, recording = folder_of(file), sql.recording()
    make_folder(folder)
    last, backed_up = journal.last(folder), _newest_number(folder)
    highest = max(backed_up, last.position.number if last else 0)
    position = JournalPosition(max(parent.number, highest) + 1, secrets.token_hex(8))
    uncommitted = last and last.parent == parent and last.position.number > backed_up
    unbroken = (
        (last and last.position == parent) or uncommitted or parent.number == backed_up == highest
    )
    set_position(sql, position)
    if not unbroken:
        sql.execute("UPDATE journal_position SET unbroken_since = number")
    written = journal.append(folder, [JournalEntry(parent, position, recording)])
    try:
        sql.commit()
    except sqlite3.Error:
        journal.withdraw(*written)
        raise
    _changed.add(file)
    if not unbroken:
        with suppress(sqlite3.Error):  # this action is stored, and the next reports any damage
            try_to_back_up(file)


def back_up_if_due(sql: sqlite3.Connection, file: Path) -> None:
    (number, _), unbroken_since = _journal_state(sql)
    newest = _newest_number(folder_of(file))
    interval = max(_MIN_CHANGES_BETWEEN, file.stat().st_size / _BYTES_PER_CHANGE_BETWEEN)
    if newest < unbroken_since or number - newest >= interval:
        try_to_back_up(file)


def try_to_back_up(file: Path) -> None:
    """Back up, or set an alarm. Only damage raises, as a failed backup must not lose a label."""
    try:
        back_up(file)
    except (OSError, sqlite3.Error) as error:
        if isinstance(error, sqlite3.Error) and is_damage(error):
            raise
        cause = describe_error(error) if isinstance(error, OSError) else f"{file}: {error}."
        alarms.set_alarm(file, "backup", tr(_NO_BACKUP, cause=cause))


def back_up(file: Path) -> None:
    folder = folder_of(file)
    make_folder(folder)
    remove_drafts(folder, seconds_old=3600)  # a recent one may be another process's
    if shutil.disk_usage(folder).free < 3 * file.stat().st_size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
    with closing(sqlite3.connect(file, timeout=BUSY_SECONDS, isolation_level=None)) as sql:
        # Take the read lock first, because the copy itself would wait for a writer for ever.
        sql.execute("BEGIN")
        backup = folder / f"study {position_of(sql).number:010}.sqlite"
        with atomic_path(backup) as draft, closing(sqlite3.connect(draft)) as copy:
            copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            sql.backup(copy)
            sql.rollback()
            check_integrity(copy)  # a damaged copy must not displace the intact ones
    _changed.discard(file)
    alarms.set_alarm(file, "backup", None)
    prune(folder)


def prune(folder: Path) -> None:
    """Delete all backups but the newest few, and the last before each round number of changes."""
    backups = _numbered(folder)
    kept = backups[:_NEWEST_KEPT]
    for span in _SPANS if backups else ():
        boundary = (number_of(backups[0]) - 1) // span * span
        kept += [backup for backup in backups if number_of(backup) <= boundary][:1]
    dated = _dated(folder) if len(backups) >= _NEWEST_KEPT else []
    for old in {*backups, *dated} - set(kept):
        with suppress(OSError):  # another process is reading it
            old.unlink()
    journal.prune(folder, min(map(number_of, kept), default=0))


def error_code(error: sqlite3.Error) -> int:
    """An SQLite error's primary result code, without the extended part."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: sqlite3.Error) -> bool:
    by_message = any(text in str(error) for text in ("unsupported file format", "Could not decode"))
    return by_message or error_code(error) in _DAMAGE


def check_integrity(sql: sqlite3.Connection) -> None:
    """Raise SQLite's error for corruption unless the database is an intact study."""
    if format_of(sql) and sql.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]:
        with suppress(ValueError, TypeError):
            Settings.model_validate_json(sql.execute("SELECT json FROM settings").fetchone()[0])
            return
    error = sqlite3.DatabaseError()
    error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
    raise error


def is_intact(file: Path) -> bool:
    if not file.is_file():
        return False
    try:
        with closing(sqlite3.connect(file, timeout=BUSY_SECONDS)) as sql:
            check_integrity(sql)
            return True
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return False
        raise UserError(f"{file}: {error}.") from error


@atexit.register
def back_up_changed() -> None:
    """Back up each small study that this process changed, so it does not rely on its journal."""
    for file in list(_changed):
        with suppress(sqlite3.Error, OSError):
            if file.stat().st_size <= _SMALL_BYTES:
                back_up(file)


def _journal_state(sql: sqlite3.Connection) -> tuple[JournalPosition, int]:
    """The journal position, and the oldest backup number from which the journal is unbroken."""
    if not sql.execute("SELECT 1 FROM sqlite_schema WHERE name = 'journal_position'").fetchall():
        return JournalPosition(0, f"action{last_action(sql)}"), 0
    ((number, token, unbroken_since),) = sql.execute("SELECT * FROM journal_position")
    return JournalPosition(number, token), unbroken_since


def _numbered(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"study {'[0-9]' * 10}.sqlite"), reverse=True)


def _dated(folder: Path) -> list[Path]:
    return list(folder.glob("study * UTC.sqlite"))


def _newest_number(folder: Path) -> int:
    return max(map(number_of, _numbered(folder)), default=-1)


def _dated_order(backup: Path) -> tuple[int, int, str]:
    """A sort key for a dated backup. Models are counted, as finishing one records no action."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(backup)) as sql:
        (models,) = sql.execute("SELECT count(*) FROM models").fetchone()
        return last_action(sql), models, backup.name
    return -1, 0, backup.name
