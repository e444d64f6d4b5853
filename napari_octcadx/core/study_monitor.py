"""What happens to the study behind the window's back: others' work, damage, and backups."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, QTimer

from napari_octcadx.core.backup_controller import BackupController
from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.session import Session
from octcadx.errors import StudyDamagedError, UserError
from octcadx.study.history import SCAN_CHANGES, ActionKind
from octcadx.study.recovery import mirroring
from octcadx.study.recovery.alarms import alarms_of
from octcadx.study.study import STUDY_FILE, Study

_LOOK_MS = 2000
# What the window's labels and lists depend on. Others' models come with the runs' news.
_NEEDS_REFRESH = SCAN_CHANGES | {ActionKind.ACTIVATE_MODEL}


class StudyMonitor(QObject):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session, self._lane = session, SerialExecutor(self, session.told.emit)
        self._backups = BackupController(session)
        self._action = 0
        self._alarms: list[str] = []
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._look)
        self._timer.start(_LOOK_MS)
        session.study_changed.connect(self._catch_up)

    def damaged_file(self, message: str) -> Path | None:
        """The study's file, if this message says that it is damaged. A worker sends only words."""
        session = self._session
        folders = (session.last_opened, session.study.folder if session.study else None)
        files = (folder / STUDY_FILE for folder in folders if folder)
        return next((file for file in files if str(StudyDamagedError(file)) in message), None)

    def restore(self, file: Path) -> None:
        self._backups.restore(file)

    def _catch_up(self) -> None:
        if study := self._session.study:
            self._lane.run(partial(mirroring.wake, study.database.file), lambda _: None)

    def _tell_alarms(self, study: Study) -> None:
        told, self._alarms = self._alarms, alarms_of(study.database.file)
        for message in self._alarms:
            if message not in told:
                self._session.told.emit(message)
        if self._alarms:  # the disk may be back
            self._catch_up()

    def _look(self) -> None:
        def news(study: Study) -> list[tuple[int, bool]]:
            with suppress(UserError):  # she is told when she next does something
                action, since = study.database.last_action(), session.contents.action
                return [(action, study.database.has_changed(_NEEDS_REFRESH, since))]
            return []

        def take(found: list[tuple[int, bool]]) -> None:
            if found and study is session.study:
                action, regrouped = found[0]
                if regrouped:
                    session.refresh()
                if action != self._action:
                    self._action = action
                    session.reload_labels()
                    self._catch_up()  # a worker may have been killed before it had

        session = self._session
        if (study := session.study) and not (self._lane.pending or session.edits.pending):
            self._lane.run(partial(news, study), take)
            self._tell_alarms(study)
