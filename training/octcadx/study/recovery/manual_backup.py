"""Backs up a study on request, and chooses its second disk."""

import os
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from octcadx.errors import StudyDamagedError, UserError
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress
from octcadx.study.recovery import backups, mirroring, second_disk
from octcadx.study.recovery.alarms import alarms_of
from octcadx.study.study import Study

_SAME_DISK = tr_noop(
    "{folder}: this folder is on the study's own disk. If that disk fails, both copies are lost. "
    "Choose a folder on another disk."
)


@dataclass(frozen=True)
class BackupResult:
    """The outcome of a backup. `failures` has a message for each copy that could not be made."""

    second_disk: Path | None
    """The study's backup folder on the second disk. None if no second disk is chosen."""
    failures: list[str]
    notes: list[str]

    @property
    def summary(self) -> str:
        if self.second_disk:
            return tr(
                "The study is backed up, with a second copy in {folder}.", folder=self.second_disk
            )
        return tr("The study is backed up on its own disk only.")


def back_up(study: Study, progress: ProgressCallback = no_progress) -> BackupResult:
    """Back up the study now, and bring its second disk up to date.

    A backup that cannot be made raises no error, but is listed in the result's `failures`. A
    damaged study raises a `UserError`.
    """
    file, notes = study.database.file, []
    try:
        backups.try_to_back_up(file)
    except sqlite3.Error as error:
        raise StudyDamagedError(file) from error
    mirroring.update(file, thorough=True, progress=progress)
    mirror = second_disk.mirror_of(file)
    with suppress(OSError):
        if mirror and mirror.stat().st_dev == file.stat().st_dev:
            notes.append(tr(_SAME_DISK, folder=mirror.parent))
    return BackupResult(mirror, alarms_of(file), notes)


def set_second_disk(
    study: Study, folder: str | os.PathLike[str] | None, progress: ProgressCallback = no_progress
) -> BackupResult:
    """Choose a folder on a second disk for the study's backups, and back up now.

    From then on every change is also copied there. With `folder=None` the copying stops, and
    nothing is deleted. It returns the result of the backup.
    """
    file = study.database.file
    mirror = _mirror_in(Path(folder).resolve(), file, progress) if folder else None
    second_disk.set_mirror(file, mirror)
    return back_up(study, progress)


def _mirror_in(disk: Path, file: Path, progress: ProgressCallback) -> Path:
    """The study's backup folder on this disk. The previous one is reused if it is there."""
    if not disk.is_dir():
        raise UserError(
            tr("{folder}: there is no such folder. Check that its disk is connected.", folder=disk)
        )
    if disk.is_relative_to(file.parent):
        message = tr_noop(
            "{folder}: this folder is inside the study. Choose a folder on another disk."
        )
        raise UserError(tr(message, folder=disk))
    disk = disk.parent if second_disk.is_mirror(disk) else disk
    if previous := second_disk.mirror_of(file):  # the same disk may have a new drive letter
        with suppress(UserError):
            second_disk.update(file, disk / previous.name, progress=progress)
            return disk / previous.name
    return second_disk.new_mirror(file, disk)
