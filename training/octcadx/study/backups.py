"""A few copies of the study's file, which it makes by itself, and going back to one."""

import atexit
import os
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from octcadx.errors import UserError
from octcadx.files import remove_drafts, write_whole
from octcadx.language import tr
from octcadx.study.settings import Settings

_FOLDER, _NAME = "backups", "study %Y-%m-%d %H.%M.%S.%f UTC.sqlite"
_NEWEST, _EARLIER_DAYS = 3, 3
_FEWEST_SECONDS_APART = 60
_BYTES_FOR_A_SECOND_APART = 1_000_000
"""So that copying a large study takes about a hundredth of the time."""
_SMALL_BYTES = 20_000_000
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
BUSY_SECONDS = 30

_changed: set[Path] = set()
"""The files that this process has written to since their last backup."""


def is_damage(error: sqlite3.Error) -> bool:
    in_words = any(words in str(error) for words in ("unsupported file format", "Could not decode"))
    return in_words or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


def backups_of(file: Path) -> list[Path]:
    """The newest first."""
    return sorted((file.parent / _FOLDER).glob("study * UTC.sqlite"), reverse=True)


def note_change(file: Path) -> None:
    _changed.add(file)


def back_up_if_due(file: Path, fewest_seconds: float = _FEWEST_SECONDS_APART) -> None:
    """Raises only if the file proves damaged: a backup that cannot be made must cost no label."""
    with suppress(OSError):
        size, newest = file.stat().st_size, backups_of(file)[:1]
        pause = max(fewest_seconds, size / _BYTES_FOR_A_SECOND_APART * (size > _SMALL_BYTES))
        due = not newest or abs(time.time() - newest[0].stat().st_mtime) >= pause
        if due and shutil.disk_usage(file.parent).free > 3 * size:
            try:
                _back_up(file)
            except sqlite3.Error as error:
                if is_damage(error):
                    raise


def restore(file: Path) -> datetime:
    """Put the newest sound backup in a damaged file's place, and return when that was made."""
    if _is_sound(file):
        raise UserError(tr("{file}: it is not damaged, so nothing was changed.", file=file))
    backup = next(filter(_is_sound, backups_of(file)), None)
    if backup is None:
        raise UserError(tr("{file}: damaged, and there is no sound backup of it.", file=file))
    with closing(sqlite3.connect(backup)) as sql:
        (last_run,) = sql.execute("SELECT coalesce(max(id), 0) FROM runs").fetchone()
    aside = backup.with_name(f"damaged {datetime.now():%Y-%m-%d %H.%M.%S}")
    aside.mkdir(exist_ok=True)
    if file.exists():
        shutil.copy(file, aside)
    # New runs will take these numbers, and must not take over their labels or overwrite them.
    numbered = (one for kind in ("runs", "models") for one in (file.parent / kind).glob("[0-9]*"))
    for folder in [one for one in numbered if one.name.isdecimal() and int(one.name) > last_run]:
        folder.rename(aside / f"{folder.parent.name} {folder.name}")
    with suppress(FileNotFoundError):  # SQLite would play it back onto the restored file
        file.with_name(f"{file.name}-journal").rename(aside / f"{file.name}-journal")
    write_whole(file, backup.read_bytes())
    return datetime.strptime(backup.name, _NAME).replace(tzinfo=UTC).astimezone()


def _back_up(file: Path) -> None:
    backup = file.parent / _FOLDER / datetime.now(UTC).strftime(_NAME)
    backup.parent.mkdir(exist_ok=True)
    remove_drafts(backup.parent, seconds_old=3600)  # a recent one may be another process's
    draft = backup.with_name(f"{backup.name}.{os.getpid()}.draft")
    try:
        with closing(sqlite3.connect(draft)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            with closing(sqlite3.connect(file, BUSY_SECONDS)) as sql:
                # Locked first, since the copying itself would wait for a writer for ever.
                sql.executescript("BEGIN; SELECT * FROM settings")
                sql.backup(copy)
            _check(copy)  # a damaged copy must not push out the sound ones
        draft.replace(backup)
    finally:
        draft.unlink(missing_ok=True)
    _changed.discard(file)
    backups = backups_of(file)
    last_of_a_day = {one.name.split()[1]: one for one in reversed(backups)}
    for old in set(backups[_NEWEST:]) - set([*last_of_a_day.values()][-1 - _EARLIER_DAYS :]):
        old.unlink(missing_ok=True)


def _check(sql: sqlite3.Connection) -> None:
    is_study = sql.execute("PRAGMA user_version").fetchone()[0]
    if is_study and sql.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]:
        with suppress(ValueError, TypeError):
            Settings.model_validate_json(sql.execute("SELECT json FROM settings").fetchone()[0])
            return
    error = sqlite3.DatabaseError()
    error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
    raise error


def _is_sound(file: Path) -> bool:
    if not file.is_file():
        return False
    try:
        with closing(sqlite3.connect(file, BUSY_SECONDS)) as sql:
            _check(sql)
            return True
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return False
        raise UserError(f"{file}: {error}.") from error


@atexit.register
def back_up_changed() -> None:
    """So that the last minute's work is in a backup too."""
    for file in list(_changed):
        with suppress(sqlite3.Error):
            back_up_if_due(file, 0)
