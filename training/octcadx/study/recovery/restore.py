"""Rebuilds a damaged study: its newest sound backup, and then each change in the journal."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from more_itertools import unique_everseen

from octcadx.errors import NO_SPACE, UserError
from octcadx.files import atomic_copy, atomic_path
from octcadx.language import tr, tr_noop
from octcadx.permissions import make_folder, make_study_folder
from octcadx.progress import ProgressCallback
from octcadx.study.database import Database, refuse_later_format
from octcadx.study.history import ActionKind
from octcadx.study.recovery import backups, journal, losses, mirroring, second_disk
from octcadx.study.recovery.journal import JournalEntry, JournalPosition
from octcadx.study.recovery.statements import actions_in, format_of, last_action, replay

_NO_JOURNAL = tr_noop("The study's own journal is missing, so later work cannot be listed.")
_GAPS = tr_noop("Part of the journal cannot be read, so some later work may not be listed.")
_NOT_READ = tr_noop(
    "{folder}: the second disk is not connected, and may hold more. "
    "To see, connect it and restore from it into a new folder."
)


@dataclass(frozen=True)
class RestoreResult:
    time: datetime
    """Of the last action that is back."""
    lost: list[str]
    """A message for each thing that is known not to be back."""
    notes: list[str]
    """Why more may be lost than can be listed."""

    @property
    def summary(self) -> str:
        if self.lost:
            words = tr_noop("The study is back as it was at {time}, but some work is lost.")
        elif self.notes:
            words = tr_noop("The study is back as it was at {time}. Check what you did since then.")
        else:
            words = tr_noop("The study is back as it was at {time}. Nothing was lost.")
        return tr(words, time=self.time.strftime("%Y-%m-%d %H:%M:%S"))


def restore(database: Database, source: Path | None, progress: ProgressCallback) -> RestoreResult:
    file, own = database.file, backups.folder_of(database.file)
    database.refuse_later()
    if backups.is_sound(file):
        raise UserError(tr("{file}: it is not damaged, so nothing was changed.", file=file))
    mirror = _named_mirror(file, source) if source else _own_mirror(file)
    folders = [own, mirror] if mirror else [own]
    backup, unsound = _newest_sound(file, folders)
    entries = [one for folder in folders for one in journal.read(folder, backups.number_of(backup))]

    make_study_folder(file.parent)
    with atomic_path(file) as draft:
        atomic_copy(backup, draft)
        with closing(sqlite3.connect(draft, isolation_level=None)) as sql:
            reached, left = _roll_forward(sql, entries)
            refuse_later_format(file, format_of(sql))
            action, time = last_action(sql), _time_of(sql, backup)
            (last_run,) = sql.execute("SELECT coalesce(max(id), 0) FROM runs").fetchone()
            wanted = [*second_disk.model_folders(sql), "kept"]
        if mirror:
            second_disk.copy_missing(mirror, file.parent, wanted, progress)
        aside = _set_aside(file, [one for one in unsound if one.parent == own], last_run)
    if mirror and not second_disk.serves_another(mirror, file):  # a trial leaves it to the original
        with suppress(OSError):  # it may be read-only
            second_disk.set_mirror(file, mirror)

    is_short = any(backups.number_of(one) > reached.number for one in unsound)
    notes = _doubts(file, reached, is_short)
    actions = [one for entry in left for one in actions_in(entry.recording)]
    actions = [*unique_everseen([*actions, *losses.salvage_actions(aside / file.name, action)])]
    _take_up(database)
    lost = [*losses.describe_actions(database, actions), *losses.describe_missing_files(database)]
    return RestoreResult(time, lost, notes)


def _named_mirror(file: Path, source: Path) -> Path:
    chosen = second_disk.mirror_of(file)
    if chosen and second_disk.is_mirror(source / chosen.name):
        source /= chosen.name
    mirror = second_disk.find_mirror(source)
    known = mirror.name == chosen.name if chosen else not backups.backups_of(file)
    if not known or _has_diverged(file, mirror):
        words = tr_noop(
            "{folder}: these backups may be another study's. Restore into a new folder."
        )
        raise UserError(tr(words, folder=mirror))
    return mirror


def _own_mirror(file: Path) -> Path | None:
    mirror = second_disk.mirror_of(file)
    if not mirror or not second_disk.is_mirror(mirror) or second_disk.serves_another(mirror, file):
        return None
    return None if _has_diverged(file, mirror) else mirror


def _absent_mirror(file: Path) -> Path | None:
    mirror = second_disk.mirror_of(file)
    return mirror if mirror and not second_disk.is_mirror(mirror) else None


def _has_diverged(file: Path, mirror: Path) -> bool:
    return journal.have_diverged(journal.read(backups.folder_of(file)), journal.read(mirror))


def _newest_sound(file: Path, folders: list[Path]) -> tuple[Path, list[Path]]:
    """Also the newer ones, which are damaged."""
    found = [backup for folder in folders for backup in backups.backups_in(folder)]
    found.sort(key=backups.number_of, reverse=True)
    for place, backup in enumerate(found):
        with suppress(UserError):  # one that cannot be read is no better than a damaged one
            if backups.is_sound(backup):
                return backup, found[:place]
    if absent := _absent_mirror(file):
        words = tr_noop("{file}: damaged. Connect its second disk, {folder}, and restore again.")
        raise UserError(tr(words, file=file, folder=absent))
    raise UserError(tr("{file}: damaged, and there is no sound backup of it.", file=file))


def _roll_forward(
    sql: sqlite3.Connection, entries: list[JournalEntry]
) -> tuple[JournalPosition, list[JournalEntry]]:
    """Returns how far it came, and the later entries.

    It never goes past a gap: rows would get other numbers, and a label could land on another scan.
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
        if backups.code_of(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise UserError(tr(NO_SPACE)) from error  # not a loss: it can be tried again
        return False
    return True


def _time_of(sql: sqlite3.Connection, backup: Path) -> datetime:
    for (stamp,) in sql.execute("SELECT time FROM history ORDER BY id DESC LIMIT 1").fetchall():
        return datetime.fromisoformat(stamp).astimezone()
    return datetime.fromtimestamp(backup.stat().st_mtime).astimezone()


def _doubts(file: Path, reached: JournalPosition, is_short: bool) -> list[str]:
    """Only the study's own journal can vouch for the end, since a second disk may be behind."""
    own = backups.folder_of(file)
    last = journal.last(own)
    if last is None:
        doubts = [tr(_NO_JOURNAL)]
    elif is_short or last.position != reached or journal.is_torn(own):
        doubts = [tr(_GAPS)]
    else:
        return []
    absent = _absent_mirror(file)
    return [*doubts, tr(_NOT_READ, folder=absent)] if absent else doubts


def _set_aside(file: Path, unsound: list[Path], last_run: int) -> Path:
    names = (backups.folder_of(file) / f"damaged {number}" for number in count(1))
    aside = next(name for name in names if not name.exists())
    make_folder(aside)
    if file.exists():
        atomic_copy(file, aside / file.name)
    # New runs will take these numbers, and must not take over their labels or overwrite them.
    numbered = (one for kind in ("runs", "models") for one in (file.parent / kind).glob("[0-9]*"))
    for folder in [one for one in numbered if one.name.isdecimal() and int(one.name) > last_run]:
        folder.rename(aside / f"{folder.parent.name} {folder.name}")
    # SQLite would play its own journal back onto the restored file.
    for path in (*unsound, file.with_name(f"{file.name}-journal")):
        with suppress(FileNotFoundError):
            path.rename(aside / path.name)
    return aside


def _take_up(database: Database) -> None:
    """Make the restored file the one that the journal and the backups go on from."""
    database.bring_up_to_date()
    with database.transaction() as sql:
        database.record(sql, ActionKind.RESTORE)
        sql.execute("UPDATE exams SET stale = 1")
    backups.try_to_back_up(database.file)
    mirroring.wake(database.file)
