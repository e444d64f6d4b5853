"""A study's folder on a second disk, which holds its backups, journal, kept scans and models."""

import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock

from octcadx.errors import UserError
from octcadx.files import atomic_copy, atomic_write, remove_drafts
from octcadx.language import tr, tr_noop
from octcadx.permissions import create_file, file_mode, make_folder
from octcadx.progress import ProgressCallback, ProgressUpdate, no_progress
from octcadx.study.recovery import backups, journal
from octcadx.study.recovery.journal import JournalEntry, JournalPosition
from octcadx.study.recovery.statements import texts_in

# Not in the database or among the backups, since it is needed when those are gone.
_CHOICE = "second-disk.txt"
_OWNER, _UNFINISHED = "study-file.txt", "unfinished"
ABSENT = tr_noop("{folder}: the second disk is not connected, so new work is not backed up there.")
_FOREIGN = tr_noop(
    "{folder}: these backups belong to another copy of the study, so new work is not backed up "
    "there. Choose a second disk again."
)


def is_chosen(file: Path) -> bool:
    return file.with_name(_CHOICE).is_file()


def mirror_of(file: Path) -> Path | None:
    """The study's own folder on its second disk, whether or not that is connected."""
    return _read_path(file.with_name(_CHOICE))


def set_mirror(file: Path, mirror: Path | None) -> None:
    if mirror:
        _write_path(mirror / _OWNER, file)
        _write_path(file.with_name(_CHOICE), mirror)
    else:
        file.with_name(_CHOICE).unlink(missing_ok=True)


def new_mirror(file: Path, disk: Path) -> Path:
    mirror = disk / f"{file.parent.name} backup {secrets.token_hex(3)}"
    make_folder(mirror, like=file.parent)
    return mirror


def is_mirror(folder: Path) -> bool:
    return os.path.isfile(folder / _OWNER)  # noqa: PTH113 (Path raises for a folder closed to us)


def find_mirror(folder: Path) -> Path:
    """From its own path, or from the folder that it is in."""
    found = [folder] if is_mirror(folder) else sorted(filter(is_mirror, folder.glob("* backup *")))
    if len(found) > 1:
        words = tr_noop("{folder}: it holds several studies' backups. Choose one of: {names}.")
        raise UserError(tr(words, folder=folder, names=", ".join(one.name for one in found)))
    if not found:
        raise UserError(tr("{folder}: it holds no study's backups.", folder=folder))
    return found[0]


def serves_another(mirror: Path, file: Path) -> bool:
    """The study that it was made for still exists, so `file` is a copy and has not just moved."""
    owner = _read_path(mirror / _OWNER)
    if owner is None or not os.path.isfile(owner):  # noqa: PTH113
        return False
    return not (file.parent.exists() and owner.parent.samefile(file.parent))


def update(
    file: Path, mirror: Path, thorough: bool = False, progress: ProgressCallback = no_progress
) -> None:
    """Bring it up to date. Only if it is `thorough` is every file looked for."""
    if not is_mirror(mirror):  # never made anew: an empty mount point is on the first disk
        raise UserError(tr(ABSENT, folder=mirror))
    if serves_another(mirror, file):
        raise UserError(tr(_FOREIGN, folder=mirror))
    with FileLock(mirror / "lock", backups.BUSY_SECONDS, file_mode(mirror)):
        file.stat()  # SQLite would make an empty file in place of a lost one
        with closing(sqlite3.connect(file, timeout=backups.BUSY_SECONDS)) as sql:
            sql.execute("BEGIN")
            models, position = model_folders(sql), backups.position_of(sql)
        entries, unbroken = _entries_lacking(file, mirror, position)
        if _read_path(mirror / _OWNER) != file:
            _write_path(mirror / _OWNER, file)
        # The journal goes first, as it is small. The mark tells of files that it names too early.
        marks = list(mirror.glob(f"{_UNFINISHED} *"))
        everything = thorough or bool(marks) or not unbroken
        if entries:
            marks.append(mirror / f"{_UNFINISHED} {position.token}")
            create_file(marks[-1]).close()
            if not unbroken and (mirror / "models").exists():  # a restore may have reused numbers
                (mirror / "models").rename(mirror / f"models before {position.number}")
            journal.append(mirror, entries)
    for backup in backups.backups_of(file)[:1]:
        if not (mirror / backup.name).exists():
            remove_drafts(mirror, seconds_old=3600)
            copy_missing(backup.parent, mirror, [backup.name], progress)
            backups.prune(mirror)
    if everything or entries:
        kept = ["kept"] if everything else _kept_in(entries)
        copy_missing(file.parent, mirror, [*models, *kept], progress)
    for mark in marks:
        mark.unlink(missing_ok=True)


def model_folders(sql: sqlite3.Connection) -> list[str]:
    """Only a listed model's files are whole, and never change."""
    return [f"models/{number}" for (number,) in sql.execute("SELECT id FROM models")]


def copy_missing(
    source: Path, target: Path, names: Iterable[str], progress: ProgressCallback
) -> None:
    """Copy these files and folders. Nothing is written over, so damage does not spread."""
    stage, missing = tr("Copying backups"), []
    for found in (found for name in names for found in _files_in(source / name)):
        if not (target / found.relative_to(source)).exists():
            missing.append(found.relative_to(source))
        progress(ProgressUpdate(stage, 0, len(missing)))
    for done, name in enumerate(missing):
        make_folder((target / name).parent)
        atomic_copy(
            source / name,
            target / name,
            partial(progress, ProgressUpdate(stage, done, len(missing))),
        )
        progress(ProgressUpdate(stage, done + 1, len(missing)))


def _entries_lacking(
    file: Path, mirror: Path, position: JournalPosition
) -> tuple[list[JournalEntry], bool]:
    """Also whether they follow on from the last one that it has."""
    last = journal.last(mirror)
    if last and last.position == position:
        return [], True
    reached = last.position.number if last else 0
    ours = journal.read(backups.folder_of(file), reached)
    if last and (reached >= position.number or journal.have_diverged(ours, [last])):
        raise UserError(tr(_FOREIGN, folder=mirror))
    entries = journal.lineage(ours, reached, position)
    return entries, bool(last and entries and entries[0].parent == last.position)


def _kept_in(entries: Iterable[JournalEntry]) -> set[str]:
    texts = (text for entry in entries for text in texts_in(entry.recording))
    return {text for text in texts if text.startswith("kept/") and ".." not in Path(text).parts}


def _files_in(path: Path) -> Iterator[Path]:
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return (file for file in ([path] if path.is_file() else inside) if file.suffix != ".draft")


def _read_path(file: Path) -> Path | None:
    with suppress(FileNotFoundError):
        return Path(file.read_text("utf-8", "surrogateescape").rstrip("\n"))
    return None


def _write_path(file: Path, path: Path) -> None:
    atomic_write(file, f"{path}\n".encode("utf-8", "surrogateescape"))
