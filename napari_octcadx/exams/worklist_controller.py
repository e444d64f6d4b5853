"""The worklist as she has filtered it, and the scans that cannot wait."""

from datetime import date
from functools import partial
from pathlib import Path
from typing import Literal

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.session import Session
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from octcadx.clinic.exam import STATES, ExamState
from octcadx.clinic.pathology import ImportedPathology, import_pathology
from octcadx.clinic.report.export import export_results
from octcadx.clinic.worklist import Worklist, WorklistRow, alerts, worklist
from octcadx.diagnosis.patient import VolumeReading
from octcadx.language import tr

WorklistFilter = ExamState | Literal["all", "today", "disputed"]
_MOST_LINES = 200


class WorklistController(QObject):
    changed = Signal()
    alerts_changed = Signal()

    def __init__(
        self, session: Session, arrivals: WatchFolderController, visit: ExamController
    ) -> None:
        super().__init__(session)
        self.worklist = Worklist([], 0)
        self.alerts: list[tuple[WorklistRow, VolumeReading]] = []
        self.search = ""
        self.view: WorklistFilter = "all"
        self._session, self._arrivals, self._watched = session, arrivals, False
        self._asked = object()
        self._lane = SerialExecutor(self, session.told.emit)
        session.study_changed.connect(self._change_study)
        for signal in (session.contents_changed, arrivals.revised, visit.decided):
            signal.connect(self._reload)

    def filter(self, search: str, view: WorklistFilter) -> None:
        self.search, self.view = search, view
        self._reload()

    def set_watched(self, watched: bool) -> None:
        if watched != self._watched:
            self._watched = watched
            self._reload()

    def import_pathology(self, table: Path) -> None:
        def tell(result: ImportedPathology) -> None:
            count = tr("Biopsies imported: {count:,}.", count=result.biopsies)
            self._session.told.emit("\n".join([count, *result.unmatched, *result.notes]))
            self._session.refresh()

        if study := self._session.study:
            self._lane.run(partial(import_pathology, study, table), tell)

    def export_results(self, file: Path | None) -> None:
        def tell(count: int) -> None:
            self._session.told.emit(tr("Wrote {count:,} exams to {file}.", count=count, file=file))

        if file and (study := self._session.study):
            self._lane.run(partial(export_results, study, file), tell)

    def _change_study(self) -> None:
        self._asked = object()
        self._take(Worklist([], 0), [])

    def _reload(self) -> None:
        study, search, view, watched = self._session.study, self.search, self.view, self._watched
        if study is None or not (watched or self._arrivals.folder):
            return
        asked = self._asked = object()
        state = next((state for state in STATES if state == view), None)
        day = date.today() if view == "today" else None
        listed = partial(worklist, study, search, state, view == "disputed", day, _MOST_LINES)

        def read() -> tuple[Worklist, list[tuple[WorklistRow, VolumeReading]]] | None:
            if asked is not self._asked:
                return None
            return listed() if watched else self.worklist, alerts(study)

        def take(answer: tuple[Worklist, list[tuple[WorklistRow, VolumeReading]]] | None) -> None:
            if answer and study is self._session.study and view == self.view:
                self._take(*answer)

        self._lane.run(read, take)

    def _take(self, lines: Worklist, urgent: list[tuple[WorklistRow, VolumeReading]]) -> None:
        self.worklist = lines
        self.changed.emit()
        if urgent != self.alerts:
            self.alerts = urgent
            self.alerts_changed.emit()
