"""The worklist, and the scans that need attention at once."""

from datetime import date
from functools import partial
from pathlib import Path
from typing import Literal

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import LatestRequest
from napari_octcadx.core.mode import Mode
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from octcadx.clinic.exam import STATES, ExamState
from octcadx.clinic.pathology import import_pathology
from octcadx.clinic.report.export import export_results
from octcadx.clinic.worklist import Worklist, WorklistRow, alerts, worklist
from octcadx.diagnosis.patient import ExamVolume
from octcadx.language import tr

WorklistFilter = ExamState | Literal["all", "today", "disputed"]
UrgentScans = list[tuple[WorklistRow, ExamVolume]]
_MAX_ROWS = 200


class WorklistController(QObject):
    """Reads the worklist while it is in front, and the alerts also while a folder is watched."""

    changed = Signal()
    alerts_changed = Signal()

    def __init__(
        self, context: StudyContext, watcher: WatchFolderController, exams: ExamController
    ) -> None:
        super().__init__(context)
        self.listed = Worklist([], 0)
        self.alerts: UrgentScans = []
        self.search = ""
        self.filter: WorklistFilter = "all"
        self._context, self._study, self._watcher = context, context.study, watcher
        self._request = LatestRequest(context.jobs.pool)
        for signal in (
            context.snapshot_changed,
            context.view.mode_changed,
            watcher.study_changed,
            exams.decided,
        ):
            signal.connect(self._reload)

    def set_filter(self, search: str, exam_filter: WorklistFilter) -> None:
        self.search, self.filter = search, exam_filter
        self._request.cancel()
        self._reload()

    def import_pathology(self, table: Path) -> None:
        def work() -> None:
            result = import_pathology(self._study, table)
            summary = tr("Biopsies imported: {count:,}.", count=result.biopsies)
            self._context.notifier.tell(summary, *result.unmatched, *result.notes)

        self._context.jobs.imports.run(work, lambda _: self._context.refresh())

    def export_results(self, file: Path | None) -> None:
        def export(file: Path) -> None:
            count = export_results(self._study, file)
            message = tr("Wrote {count:,} exams to {file}.", count=count, file=file)
            self._context.notifier.tell(message)

        if file:
            self._context.jobs.exports.run(partial(export, file))

    def _reload(self) -> None:
        in_front = self._context.view.mode is Mode.WORKLIST
        state = next((state for state in STATES if state == self.filter), None)
        disputed, day = self.filter == "disputed", date.today() if self.filter == "today" else None
        read = partial(worklist, self._study, self.search, state, disputed, day, _MAX_ROWS)
        if in_front or self._watcher.folder:
            self._request.refresh(
                lambda: (read() if in_front else self.listed, alerts(self._study)),
                lambda result: self._show(*result),
            )

    def _show(self, listed: Worklist, urgent: UrgentScans) -> None:
        self.listed = listed
        self.changed.emit()
        if urgent != self.alerts:
            self.alerts = urgent
            self.alerts_changed.emit()
