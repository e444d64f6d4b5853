"""What cannot wait, whichever tab is in front: a rescan, or a folder that cannot be watched."""

from qtpy.QtWidgets import QApplication, QFrame

from napari_octcadx import palette
from napari_octcadx.arrivals import Arrivals
from napari_octcadx.listing import Listing
from napari_octcadx.visit import Visit
from napari_octcadx.widgets.parts import button, column, row, text
from octcadx.clinic import words
from octcadx.clinic.worklist import Line
from octcadx.diagnosis.patient import Reading
from octcadx.language import tr


class Alert(QFrame):
    def __init__(self, listing: Listing, arrivals: Arrivals, visit: Visit) -> None:
        super().__init__()
        self._listing, self._arrivals, self._visit = listing, arrivals, visit
        self._announced, self._dismissed = set[int](), set[int]()
        self.words = text()
        self.look = button(tr("Show"), tr("Open that scan"), self._open)
        self.dismiss = button(tr("OK"), tr("Put this message away"), self._dismiss)
        column(self, row(self.words, self.look, self.dismiss, stretch=self.words), margin=4)
        self.setStyleSheet(f"QFrame {{ {palette.style_of('inadequate')}; font-size: 8.5pt }}")
        listing.rescans_changed.connect(self._draw)
        arrivals.changed.connect(self._draw)
        self.hide()

    @property
    def _wanted(self) -> list[tuple[Line, Reading]]:
        return [pair for pair in self._listing.rescans if pair[1].scan not in self._dismissed]

    def _draw(self) -> None:
        wanted, fault, lines = self._wanted, self._arrivals.stint.folder_fault, []
        if fault:
            lines.append(tr("New scans are not coming in. {fault}", fault=fault))
        if wanted:
            lines.append(words.rescan(wanted[0][0].patient, wanted[0][1]))
        if len(wanted) > 1:
            lines[-1] += " " + tr("Further rescans: {count}.", count=len(wanted) - 1)
        if news := {reading.scan for _, reading in wanted} - self._announced:
            self._announced |= news
            QApplication.beep()  # her eyes are on the patient
            QApplication.alert(self.window())
        self.words.setText("\n".join(lines))
        for action in (self.look, self.dismiss):
            action.setVisible(bool(wanted))
        self.setVisible(bool(lines))

    def _open(self) -> None:
        for line, reading in self._wanted[:1]:
            self._visit.open(line.exam, reading.scan)

    def _dismiss(self) -> None:
        self._dismissed.update(reading.scan for _, reading in self._wanted[:1])
        self._draw()
