"""Alerts that are shown whichever tab is in front."""

from qtpy.QtWidgets import QApplication, QFrame

from napari_octcadx.controls import palette
from napari_octcadx.controls.parts import button, column, row, text
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from napari_octcadx.exams.worklist_controller import UrgentScans, WorklistController
from octcadx.clinic import exam_text
from octcadx.language import tr


class ExamAlertBar(QFrame):
    """Announces a scan to repeat, a late finding, or a file that could not be imported."""

    def __init__(
        self, worklist: WorklistController, watcher: WatchFolderController, exams: ExamController
    ) -> None:
        super().__init__()
        self._worklist, self._watcher, self._exams = worklist, watcher, exams
        self._announced, self._dismissed = set[object](), set[tuple[int, int]]()
        self.message = text()
        self.open = button(tr("Show"), tr("Open that scan"), self._open)
        self.dismiss = button(tr("OK"), tr("Close this message"), self._dismiss)
        column(self, row(self.message, self.open, self.dismiss, stretch=self.message), margin=4)
        self.setStyleSheet(f"QFrame {{ {palette.style_of('inadequate')}; font-size: 8.5pt }}")
        for signal in (worklist.alerts_changed, watcher.changed, exams.changed):
            signal.connect(self._draw)
        self.hide()

    @property
    def _urgent(self) -> UrgentScans:
        # The open exam asks its own question about scans that may belong to another visit.
        open_exam = self._exams.record and self._exams.record.draft.id
        return [
            (entry, reading)
            for entry, reading in self._worklist.alerts
            if (entry.exam, reading.scan) not in self._dismissed
            and not (entry.exam == open_exam and reading.scan in entry.strays)
        ]

    def _draw(self) -> None:
        urgent, error = self._urgent, self._watcher.status.folder_error
        waiting = [exam_text.alert_message(entry, reading) for entry, reading in urgent]
        waiting += self._watcher.rejected_files[::-1]
        lines = [tr("New scans cannot be received. {reason}", reason=error)] if error else []
        lines += filter(None, [self._watcher.status.low_space])
        lines += waiting[:1]
        if len(waiting) > 1:
            lines[-1] += " " + tr("Other alerts: {count}.", count=len(waiting) - 1)
        current: set[object] = {reading.scan for _, reading in self._worklist.alerts}
        current |= {*self._watcher.rejected_files, error} - {None}
        if current - self._announced:
            QApplication.beep()  # the doctor is looking at the patient
            QApplication.alert(self.window())
        self._announced = set(current)
        self.message.setText("\n".join(lines))
        self.open.setVisible(bool(urgent))
        self.dismiss.setVisible(bool(waiting))
        self.setVisible(bool(lines))

    def _open(self) -> None:
        for entry, reading in self._urgent[:1]:
            self._exams.open(entry.exam, reading.scan)

    def _dismiss(self) -> None:
        if urgent := self._urgent:
            self._dismissed.add((urgent[0][0].exam, urgent[0][1].scan))
        else:
            self._watcher.rejected_files.pop()
        self._draw()
