"""Backing up and restoring at the user's request."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.session import Session
from octcadx.study.recovery.manual_backup import BackupResult, back_up, set_second_disk
from octcadx.study.recovery.restore import RestoreResult
from octcadx.study.recovery.second_disk import mirror_of
from octcadx.study.study import STUDY_FILE, restore_study


class BackupController(QObject):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # Its own lane, since a first copy to a second disk is long, and labels must not wait.
        self._session, self._lane = session, SerialExecutor(self, session.told.emit)

    @property
    def second_disk(self) -> Path | None:
        study = self._session.study
        mirror = mirror_of(study.database.file) if study else None
        return mirror.parent if mirror else None

    def back_up(self) -> None:
        if study := self._session.study:
            self._lane.run(partial(back_up, study, self._session.report), self._tell)

    def set_second_disk(self, folder: Path | None) -> None:
        if study := self._session.study:
            work = partial(set_second_disk, study, folder, self._session.report)
            self._lane.run(work, self._tell)

    def restore(self, path: Path, source: Path | None = None) -> None:
        def reopen(restored: RestoreResult) -> None:
            session.told.emit("\n".join([restored.summary, *restored.lost, *restored.notes]))
            session.open(path)

        session = self._session
        if session.study and path in (session.study.folder, session.study.folder / STUDY_FILE):
            session.close()
        session.edits.run(partial(restore_study, path, source, session.report), reopen)

    def _tell(self, result: BackupResult) -> None:
        self._session.told.emit("\n".join(result.failures or [result.summary, *result.notes]))
