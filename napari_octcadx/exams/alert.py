"""What cannot wait, whichever tab is in front: a rescan, a late finding, a file that failed."""

from qtpy.QtWidgets import QApplication, QFrame

from napari_octcadx.core.session import Session
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from napari_octcadx.exams.worklist_controller import WorklistController
from napari_octcadx.widgets import palette
from napari_octcadx.widgets.parts import button, column, row, text
from octcadx.clinic import words
from octcadx.clinic.worklist import WorklistRow
from octcadx.diagnosis.patient import VolumeReading
from octcadx.language import tr


class Alert(QFrame):
    def __init__(
        self,
        session: Session,
        listing: WorklistController,
        arrivals: WatchFolderController,
        visit: ExamController,
    ) -> None:
        super().__init__()
        self._listing, self._arrivals, self._visit = listing, arrivals, visit
        self._announced, self._dismissed = set[object](), set[tuple[int, int]]()
        self.words = text()
        self.look = button(tr("Show"), tr("Open that scan"), self._open)
        self.dismiss = button(tr("OK"), tr("Put this message away"), self._dismiss)
        column(self, row(self.words, self.look, self.dismiss, stretch=self.words), margin=4)
        self.setStyleSheet(f"QFrame {{ {palette.style_of('inadequate')}; font-size: 8.5pt }}")
        listing.alerts_changed.connect(self._draw)
        arrivals.changed.connect(self._draw)
        visit.changed.connect(self._draw)
        session.study_changed.connect(self._dismissed.clear)
        self.hide()

    @property
    def _wanted(self) -> list[tuple[WorklistRow, VolumeReading]]:
        asking = self._visit.record and self._visit.record.draft.id  # its question says the same
        return [
            (line, one)
            for line, one in self._listing.alerts
            if (line.exam, one.scan) not in self._dismissed
            and not (line.exam == asking and one.scan in line.strays)
        ]

    def _draw(self) -> None:
        wanted, fault = self._wanted, self._arrivals.stint.folder_fault
        waiting = [words.alert(line, reading) for line, reading in wanted]
        waiting += self._arrivals.refused[::-1]
        lines = [tr("New scans are not coming in. {fault}", fault=fault)] if fault else []
        lines += filter(None, [self._arrivals.stint.low_space])
        lines += waiting[:1]
        if len(waiting) > 1:
            lines[-1] += " " + tr("Further alerts: {count}.", count=len(waiting) - 1)
        now: set[object] = {reading.scan for _, reading in self._listing.alerts}
        now |= {*self._arrivals.refused, fault} - {None}
        if now - self._announced:
            QApplication.beep()  # her eyes are on the patient
            QApplication.alert(self.window())
        self._announced = set(now)
        self.words.setText("\n".join(lines))
        self.look.setVisible(bool(wanted))
        self.dismiss.setVisible(bool(waiting))
        self.setVisible(bool(lines))

    def _open(self) -> None:
        for line, reading in self._wanted[:1]:
            self._visit.open(line.exam, reading.scan)

    def _dismiss(self) -> None:
        if wanted := self._wanted:
            self._dismissed.add((wanted[0][0].exam, wanted[0][1].scan))
        else:
            self._arrivals.refused.pop()
        self._draw()
