"""Keeps the worker importing and scoring, while a folder is watched or exams are looked at."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import SerialExecutor, one_shot
from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.session import Session
from octcadx.clinic.folder_watcher import watch, watched_folder
from octcadx.clinic.poll_result import REST_SECONDS, PollResult

_MS_AFTER_A_CRASH = 5000


class WatchFolderController(QObject):
    changed = Signal()
    revised = Signal()
    """Someone has changed the study."""
    clinic_opened = Signal()
    """A study that watches a folder has been opened, with no scan to show."""

    def __init__(self, session: Session, result: PredictionController) -> None:
        super().__init__(session)
        self.folder: Path | None = None
        self.stint = PollResult()
        self.refused: list[str] = []
        """Files that gave no scan, until she has read why."""
        self.first: int | None = None
        """The exam to score before the others."""
        self._session, self._result = session, result
        self._backlog = self._unlisted = False
        self._told: set[str] = set()
        self._lane, self._next = (
            SerialExecutor(self, session.told.emit),
            one_shot(self, self._go_on),
        )
        session.study_changed.connect(self._change_study)

    def watch(self, folder: Path | None) -> None:
        if study := self._session.study:
            self._session.edits.run(partial(watch, study, folder), lambda _: self._read_folder())

    def want_backlog(self, wanted: bool) -> None:
        """Scoring a whole archive is left until she looks at exams, as it slows all else."""
        if wanted != self._backlog:
            self._backlog = wanted
            self._next.start(0)

    def _change_study(self) -> None:
        self.folder, self.stint, self.first, self._told = None, PollResult(), None, set()
        self.refused = []
        self.changed.emit()
        self._read_folder()

    def _read_folder(self) -> None:
        def take(folder: Path | None) -> None:
            if study is self._session.study:
                self.folder = folder
                self.changed.emit()
                self._next.start(0)
                if folder and not (self._session.shown or self._session.heading_for):
                    self.clinic_opened.emit()

        if study := self._session.study:
            self._session.edits.run(partial(watched_folder, study), take)

    def _go_on(self) -> None:
        worker = self._result.worker
        if self._lane.pending or not worker or not (self.folder or self._backlog):
            return

        def take(stint: PollResult) -> None:
            self._next.start(0 if stint.busy else round(1000 * REST_SECONDS))
            if worker is self._result.worker:
                self._take(stint)

        def fail(message: str) -> None:
            self._next.start(_MS_AFTER_A_CRASH * (worker is self._result.worker))
            if worker is self._result.worker:
                self._take(PollResult(folder_fault=message))

        self._lane.run(partial(worker.stint, self.first, self._backlog), take, fail)

    def _take(self, stint: PollResult) -> None:
        was, self.stint = self.stint, stint
        if news := [fault for fault in stint.faults if fault not in self._told]:
            self._told.update(news)
            self._session.told.emit("\n".join(news))
        self.refused += [why for why in stint.refused if why not in self.refused]
        if stint != was:
            self.changed.emit()
        if stint.revision != was.revision:
            self.revised.emit()
        self._unlisted |= bool(stint.arrived)
        if self._unlisted and not stint.busy:  # it reads every scan's row, so not for each
            self._unlisted = False
            self._session.refresh()
