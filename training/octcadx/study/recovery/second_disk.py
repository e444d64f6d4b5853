"""The mirror: a folder on a second disk with a study's backups, journal, kept scans and models."""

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

# The mirror's path has a file of its own, because it is needed when the study's file is lost.
_MIRROR_PATH_FILE = "second-disk.txt"
_STUDY_PATH_FILE, _UNFINISHED = "study-file.txt", "unfinished"
_NOT_CONNECTED = tr_noop(
    "{folder}: the second disk is not connected, so new work is not backed up there. "
    "Connect the disk."
)
_ANOTHER_COPY = tr_noop(
    "{folder}: these backups belong to another copy of the study, so new work is not backed up "
    "there. Choose a second disk again."
)


def is_chosen(file: Path) -> bool:
    return file.with_name(_MIRROR_PATH_FILE).is_file()


def mirror_of(file: Path) -> Path | None:
    """The path of the study's mirror, whether or not its disk is connected."""
    return _read_path(file.with_name(_MIRROR_PATH_FILE))


def set_mirror(file: Path, mirror: Path | None) -> None:
    if mirror:
        _write_path(mirror / _STUDY_PATH_FILE, file)
        _write_path(file.with_name(_MIRROR_PATH_FILE), mirror)
    else:
        file.with_name(_MIRROR_PATH_FILE).unlink(missing_ok=True)


def new_mirror(file: Path, disk: Path) -> Path:
    mirror = disk / f"{file.parent.name} backup {secrets.token_hex(3)}"
    make_folder(mirror, like=file.parent)
    return mirror


def is_mirror(folder: Path) -> bool:
    return os.path.isfile(folder / _STUDY_PATH_FILE)  # noqa: PTH113 (Path raises for a folder closed to us)


def find_mirror(folder: Path) -> Path:
    """The mirror that is `folder` itself, or the only mirror inside `folder`."""
    found = [folder] if is_mirror(folder) else sorted(filter(is_mirror, folder.glob("* backup *")))
    if len(found) > 1:
        message = tr_noop(
            "{folder}: this folder holds backups of several studies. Choose one of: {names}."
        )
        raise UserError(
            tr(message, folder=folder, names=", ".join(mirror.name for mirror in found))
        )
    if not found:
        raise UserError(tr("{folder}: this folder holds no backups of a study.", folder=folder))
    return found[0]


def belongs_to_another_study(mirror: Path, file: Path) -> bool:
    """Whether the mirror's own study still exists elsewhere, so that `file` is a copy of it."""
    owner = _read_path(mirror / _STUDY_PATH_FILE)
    if owner is None or not os.path.isfile(owner):  # noqa: PTH113
        return False
    return not (file.parent.exists() and owner.parent.samefile(file.parent))


def update(
    file: Path, mirror: Path, thorough: bool = False, progress: ProgressCallback = no_progress
) -> None:
    """Bring the mirror up to date. With `thorough`, every file is checked, not only new ones."""
    if not is_mirror(mirror):  # never recreate it: an empty mount point is on the first disk
        raise UserError(tr(_NOT_CONNECTED, folder=mirror))
    if belongs_to_another_study(mirror, file):
        raise UserError(tr(_ANOTHER_COPY, folder=mirror))
    with FileLock(mirror / "lock", backups.BUSY_SECONDS, file_mode(mirror)):
        file.stat()  # SQLite would make an empty file in place of a lost one
        with closing(sqlite3.connect(file, timeout=backups.BUSY_SECONDS)) as sql:
            sql.execute("BEGIN")
            models, position = model_folders(sql), backups.position_of(sql)
        entries, contiguous = _missing_entries(file, mirror, position)
        if _read_path(mirror / _STUDY_PATH_FILE) != file:
            _write_path(mirror / _STUDY_PATH_FILE, file)
        # The small journal goes first. A marker shows that files it mentions may still be missing.
        markers = list(mirror.glob(f"{_UNFINISHED} *"))
        everything = thorough or bool(markers) or not contiguous
        if entries:
            markers.append(mirror / f"{_UNFINISHED} {position.token}")
            create_file(markers[-1]).close()
            if not contiguous and (mirror / "models").exists():  # a restore may have reused numbers
                (mirror / "models").rename(mirror / f"models before {position.number}")
            journal.append(mirror, entries)
    for backup in backups.backups_of(file)[:1]:
        if not (mirror / backup.name).exists():
            remove_drafts(mirror, seconds_old=3600)
            copy_missing(backup.parent, mirror, [backup.name], progress)
            backups.prune(mirror)
    if everything or entries:
        kept = ["kept"] if everything else _kept_scans_in(entries)
        copy_missing(file.parent, mirror, [*models, *kept], progress)
    for marker in markers:
        marker.unlink(missing_ok=True)


def model_folders(sql: sqlite3.Connection) -> list[str]:
    """The folders of the listed models. Only their files are complete and never change."""
    return [f"models/{number}" for (number,) in sql.execute("SELECT id FROM models")]


def copy_missing(
    source: Path, target: Path, names: Iterable[str], progress: ProgressCallback
) -> None:
    """Copy these files and folders. Nothing is overwritten, so that damage does not spread."""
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


def _missing_entries(
    file: Path, mirror: Path, position: JournalPosition
) -> tuple[list[JournalEntry], bool]:
    """The journal entries that the mirror lacks, and whether they follow its last entry."""
    last = journal.last(mirror)
    if last and last.position == position:
        return [], True
    reached = last.position.number if last else 0
    own_entries = journal.read(backups.folder_of(file), reached)
    if last and (reached >= position.number or journal.have_diverged(own_entries, [last])):
        raise UserError(tr(_ANOTHER_COPY, folder=mirror))
    entries = journal.lineage(own_entries, reached, position)
    return entries, bool(last and entries and entries[0].parent == last.position)


def _kept_scans_in(entries: Iterable[JournalEntry]) -> set[str]:
    """The paths of the kept scans that these entries mention."""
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
