"""Backing up at the user's request."""

from collections.abc import Callable
from pathlib import Path

from napari_octcadx.core.study_context import StudyContext
from octcadx.study.recovery.manual_backup import BackupResult, back_up, set_second_disk
from octcadx.study.recovery.second_disk import mirror_of


class BackupController:
    """Backs up the open study, and chooses its second disk."""

    def __init__(self, context: StudyContext) -> None:
        self._study, self._jobs, self._notifier = context.study, context.jobs, context.notifier

    @property
    def second_disk(self) -> Path | None:
        mirror = mirror_of(self._study.database.file)
        return mirror.parent if mirror else None

    def back_up(self) -> None:
        self._run(lambda: back_up(self._study, self._notifier.progress))

    def set_second_disk(self, folder: Path | None) -> None:
        self._run(lambda: set_second_disk(self._study, folder, self._notifier.progress))

    def _run(self, backup: Callable[[], BackupResult]) -> None:
        def work() -> None:
            result = backup()
            self._notifier.tell(*result.failures or [result.summary, *result.notes])

        self._jobs.backups.run(work)
