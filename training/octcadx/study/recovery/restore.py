"""Rebuilds a damaged study from its newest intact backup and the journal of later changes."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from more_itertools import unique_everseen

from octcadx.errors import DISK_FULL, UserError
from octcadx.files import atomic_copy, atomic_path
from octcadx.language import tr, tr_noop
from octcadx.permissions import make_folder, make_study_folder
from octcadx.progress import ProgressCallback
from octcadx.study.database import Database, require_supported_format
from octcadx.study.history import ActionKind, last_action
from octcadx.study.recovery import backups, journal, losses, mirroring, second_disk
from octcadx.study.recovery.journal import JournalEntry, JournalPosition
from octcadx.study.recovery.statements import actions_in, format_of, replay

_NO_JOURNAL = tr_noop("The study's journal is missing, so later work cannot be listed.")
_GAPS = tr_noop(
    "Part of the study's journal cannot be read, so more work may be lost than is listed."
)
_MIRROR_ABSENT = tr_noop(
    "{folder}: the second disk is not connected, and may hold newer work. "
    "To check, connect the disk and restore from it into a new folder."
)


@dataclass(frozen=True)
class RestoreResult:
    """The outcome of a restore. The study is complete if `lost` and `notes` are both empty."""

    time: datetime
    """The time of the last action that was restored."""
    lost: list[str]
    """A message for each thing that is known to be lost."""
    notes: list[str]
    """Reasons why more may be lost than `lost` lists."""

    @property
    def summary(self) -> str:
        if self.lost:
            message = tr_noop(
                "The study was restored to its state at {time}, but some work is lost."
            )
        elif self.notes:
            message = tr_noop(
                "The study was restored to its state at {time}. "
                "Check whether any later work is missing."
            )
        else:
            message = tr_noop("The study was restored to its state at {time}. Nothing was lost.")
        return tr(message, time=self.time.strftime("%Y-%m-%d %H:%M:%S"))


def restore(database: Database, source: Path | None, progress: ProgressCallback) -> RestoreResult:
    file, own = database.file, backups.folder_of(database.file)
    database.check_format()
    if backups.is_intact(file):
        raise UserError(tr("{file}: this study is not damaged, so nothing was changed.", file=file))
    mirror = _named_mirror(file, source) if source else _own_mirror(file)
    folders = [own, mirror] if mirror else [own]
    backup, damaged = _newest_intact(file, folders)
    entries = [e for folder in folders for e in journal.read(folder, backups.number_of(backup))]

    make_study_folder(file.parent)
    with atomic_path(file) as draft:
        atomic_copy(backup, draft)
        with closing(sqlite3.connect(draft, isolation_level=None)) as sql:
            reached, not_replayed = _roll_forward(sql, entries)
            require_supported_format(file, format_of(sql))
            last, time = last_action(sql), _time_of(sql, backup)
            (last_run,) = sql.execute("SELECT coalesce(max(id), 0) FROM runs").fetchone()
            wanted = [*second_disk.model_folders(sql), "kept"]
        if mirror:
            second_disk.copy_missing(mirror, file.parent, wanted, progress)
        aside = _set_aside(file, [path for path in damaged if path.parent == own], last_run)
    # A trial restore into a new folder leaves the mirror to the original study.
    if mirror and not second_disk.belongs_to_another_study(mirror, file):
        with suppress(OSError):  # it may be read-only
            second_disk.set_mirror(file, mirror)

    has_newer_backup = any(backups.number_of(path) > reached.number for path in damaged)
    notes = _warnings(file, reached, has_newer_backup)
    actions = [row for entry in not_replayed for row in actions_in(entry.recording)]
    actions = [*unique_everseen([*actions, *losses.salvage_actions(aside / file.name, last)])]
    _resume_backups(database)
    lost = [*losses.describe_actions(database, actions), *losses.describe_missing_files(database)]
    return RestoreResult(time, lost, notes)


def _named_mirror(file: Path, source: Path) -> Path:
    chosen = second_disk.mirror_of(file)
    if chosen and second_disk.is_mirror(source / chosen.name):
        source /= chosen.name
    mirror = second_disk.find_mirror(source)
    known = mirror.name == chosen.name if chosen else not backups.backups_of(file)
    if not known or _has_diverged(file, mirror):
        message = tr_noop(
            "{folder}: these backups may belong to another study. Restore them into a new folder."
        )
        raise UserError(tr(message, folder=mirror))
    return mirror


def _own_mirror(file: Path) -> Path | None:
    mirror = second_disk.mirror_of(file)
    if (
        not mirror
        or not second_disk.is_mirror(mirror)
        or second_disk.belongs_to_another_study(mirror, file)
    ):
        return None
    return None if _has_diverged(file, mirror) else mirror


def _absent_mirror(file: Path) -> Path | None:
    mirror = second_disk.mirror_of(file)
    return mirror if mirror and not second_disk.is_mirror(mirror) else None


def _has_diverged(file: Path, mirror: Path) -> bool:
    return journal.have_diverged(journal.read(backups.folder_of(file)), journal.read(mirror))


def _newest_intact(file: Path, folders: list[Path]) -> tuple[Path, list[Path]]:
    """The newest intact backup, and the damaged backups that are newer."""
    found = [backup for folder in folders for backup in backups.backups_in(folder)]
    found.sort(key=backups.number_of, reverse=True)
    for index, backup in enumerate(found):
        with suppress(UserError):  # one that cannot be read is no better than a damaged one
            if backups.is_intact(backup):
                return backup, found[:index]
    if absent := _absent_mirror(file):
        message = tr_noop(
            "{file}: this study is damaged. Connect its second disk, {folder}, and restore again."
        )
        raise UserError(tr(message, file=file, folder=absent))
    raise UserError(tr("{file}: this study is damaged, and has no usable backup.", file=file))


def _roll_forward(
    sql: sqlite3.Connection, entries: list[JournalEntry]
) -> tuple[JournalPosition, list[JournalEntry]]:
    """Replay the journal. Returns the position reached, and the entries that were not replayed.

    It stops at a gap, because rows would get other IDs, and a label could land on another scan.
    """
    sql.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # a journal may write to no other file
    for setting in ("journal_mode = MEMORY", "synchronous = OFF", "foreign_keys = ON"):
        sql.execute(f"PRAGMA {setting}")
    reached = backups.position_of(sql)
    following = journal.lineage(entries, reached.number)
    for done, entry in enumerate(following):
        if entry.parent != reached or not _apply(sql, entry):
            return reached, following[done:]
        reached = entry.position
    return reached, []


def _apply(sql: sqlite3.Connection, entry: JournalEntry) -> bool:
    try:
        with sql:
            sql.execute("BEGIN")
            replay(sql, entry.recording)
            backups.set_position(sql, entry.position)
    except sqlite3.Error as error:
        if backups.error_code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise UserError(tr(DISK_FULL)) from error  # nothing is lost, so the user can retry
        return False
    return True


def _time_of(sql: sqlite3.Connection, backup: Path) -> datetime:
    for (stamp,) in sql.execute("SELECT time FROM history ORDER BY id DESC LIMIT 1").fetchall():
        return datetime.fromisoformat(stamp).astimezone()
    return datetime.fromtimestamp(backup.stat().st_mtime).astimezone()


def _warnings(file: Path, reached: JournalPosition, has_newer_backup: bool) -> list[str]:
    """Why more may be lost. Only the study's own journal is complete, as a mirror may lag."""
    own = backups.folder_of(file)
    last = journal.last(own)
    if last is None:
        warnings = [tr(_NO_JOURNAL)]
    elif has_newer_backup or last.position != reached or journal.is_torn(own):
        warnings = [tr(_GAPS)]
    else:
        return []
    absent = _absent_mirror(file)
    return [*warnings, tr(_MIRROR_ABSENT, folder=absent)] if absent else warnings


def _set_aside(file: Path, damaged: list[Path], last_run: int) -> Path:
    """Keep the damaged files in a new folder among the backups, and return that folder."""
    names = (backups.folder_of(file) / f"damaged {number}" for number in count(1))
    aside = next(name for name in names if not name.exists())
    make_folder(aside)
    if file.exists():
        atomic_copy(file, aside / file.name)
    # New runs will take these numbers, and must not take over their labels or overwrite them.
    numbered = (path for kind in ("runs", "models") for path in (file.parent / kind).glob("[0-9]*"))
    for folder in [
        path for path in numbered if path.name.isdecimal() and int(path.name) > last_run
    ]:
        folder.rename(aside / f"{folder.parent.name} {folder.name}")
    # SQLite would play its own journal back onto the restored file.
    for path in (*damaged, file.with_name(f"{file.name}-journal")):
        with suppress(FileNotFoundError):
            path.rename(aside / path.name)
    return aside


def _resume_backups(database: Database) -> None:
    """Make the restored file the one that the journal and the backups continue from."""
    database.migrate()
    with database.transaction() as sql:
        database.record(sql, ActionKind.RESTORE)
        sql.execute("UPDATE exams SET stale = 1")
    backups.try_to_back_up(database.file)
    mirroring.wake(database.file)
