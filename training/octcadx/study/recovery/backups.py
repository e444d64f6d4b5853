"""Copies of the study's file, and the journal of each change since. No clock has a say in them."""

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
from octcadx.study.recovery import alarms, journal
from octcadx.study.recovery.journal import JournalEntry, JournalPosition
from octcadx.study.recovery.statements import RecordingConnection, format_of, last_action
from octcadx.study.settings import Settings

_NEWEST, _SPANS = 3, (100, 1_000, 10_000)
_FEWEST_CHANGES_APART = 200
_BYTES_FOR_A_CHANGE_APART = 100_000
"""So that copying a large study adds about a millisecond to each change."""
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
    """The newest first. Those named by the clock, before there was a journal, come last."""
    return [*_numbered(folder), *sorted(_dated(folder), key=_history_of, reverse=True)]


def number_of(backup: Path) -> int:
    """The change that it was made after."""
    name = backup.stem.removeprefix("study ")
    return int(name) if name.isdecimal() else 0


def position_of(sql: sqlite3.Connection) -> JournalPosition:
    return _standing(sql)[0]


def set_position(sql: sqlite3.Connection, position: JournalPosition) -> None:
    sql.execute("UPDATE journal_position SET number = ?, token = ?", position)


def commit(sql: RecordingConnection, file: Path, parent: JournalPosition) -> None:
    """Write the transaction, which began at `parent`, to the journal. Only then commit it."""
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
        with suppress(sqlite3.Error):  # this action is stored; the next one tells of damage
            try_to_back_up(file)


def back_up_if_due(sql: sqlite3.Connection, file: Path) -> None:
    (number, _), unbroken_since = _standing(sql)
    newest = _newest_number(folder_of(file))
    apart = max(_FEWEST_CHANGES_APART, file.stat().st_size / _BYTES_FOR_A_CHANGE_APART)
    if newest < unbroken_since or number - newest >= apart:
        try_to_back_up(file)


def try_to_back_up(file: Path) -> None:
    """Raises only if the file proves damaged: a backup that cannot be made must cost no label."""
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
        # Locked first, by reading, since the copying itself would wait for a writer for ever.
        sql.execute("BEGIN")
        backup = folder / f"study {position_of(sql).number:010}.sqlite"
        with atomic_path(backup) as draft, closing(sqlite3.connect(draft)) as copy:
            copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            sql.backup(copy)
            sql.rollback()
            check(copy)  # a damaged copy must not push out the sound ones
    _changed.discard(file)
    alarms.set_alarm(file, "backup", None)
    prune(folder)


def prune(folder: Path) -> None:
    """Keep the newest few, and the last before each round number of changes."""
    backups = _numbered(folder)
    kept = backups[:_NEWEST]
    for span in _SPANS if backups else ():
        boundary = (number_of(backups[0]) - 1) // span * span
        kept += [backup for backup in backups if number_of(backup) <= boundary][:1]
    dated = _dated(folder) if len(backups) >= _NEWEST else []
    for old in {*backups, *dated} - set(kept):
        with suppress(OSError):  # another process is reading it
            old.unlink()
    journal.prune(folder, min(map(number_of, kept), default=0))


def code_of(error: sqlite3.Error) -> int:
    """Without the extended part."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: sqlite3.Error) -> bool:
    in_words = any(words in str(error) for words in ("unsupported file format", "Could not decode"))
    return in_words or code_of(error) in _DAMAGE


def check(sql: sqlite3.Connection) -> None:
    if format_of(sql) and sql.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]:
        with suppress(ValueError, TypeError):
            Settings.model_validate_json(sql.execute("SELECT json FROM settings").fetchone()[0])
            return
    error = sqlite3.DatabaseError()
    error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
    raise error


def is_sound(file: Path) -> bool:
    if not file.is_file():
        return False
    try:
        with closing(sqlite3.connect(file, timeout=BUSY_SECONDS)) as sql:
            check(sql)
            return True
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return False
        raise UserError(f"{file}: {error}.") from error


@atexit.register
def back_up_changed() -> None:
    """A small study is quickly copied, and then does not depend on its journal alone."""
    for file in list(_changed):
        with suppress(sqlite3.Error, OSError):
            if file.stat().st_size <= _SMALL_BYTES:
                back_up(file)


def _standing(sql: sqlite3.Connection) -> tuple[JournalPosition, int]:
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


def _history_of(backup: Path) -> tuple[int, int, str]:
    """How far a backup without a number has come. Finishing a model is not an action."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(backup)) as sql:
        (models,) = sql.execute("SELECT count(*) FROM models").fetchone()
        return last_action(sql), models, backup.name
    return -1, 0, backup.name
