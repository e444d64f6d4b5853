"""The exams, worst first; the device's folder; pathology in, and results out."""

from qtpy.QtCore import QModelIndex, Qt, Signal
from qtpy.QtWidgets import QHeaderView, QLineEdit, QTableView, QWidget

from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from napari_octcadx.exams.worklist_controller import WorklistController
from napari_octcadx.exams.worklist_table import WorklistTable
from napari_octcadx.widgets.dialogs import WatchDialog
from napari_octcadx.widgets.parts import (
    button,
    choose_table,
    chooser,
    column,
    new_path,
    offer,
    plain_rows,
    row,
    text,
)
from octcadx.clinic import words
from octcadx.clinic.exam import STATES
from octcadx.language import tr

_CELL_MARGINS = 9


class WorklistTab(QWidget):
    to_label = Signal(int)
    """A scan on which pathology disagreed."""

    def __init__(
        self, listing: WorklistController, arrivals: WatchFolderController, visit: ExamController
    ) -> None:
        super().__init__()
        self._listing, self._arrivals, self._visit = listing, arrivals, visit
        self.search = QLineEdit(placeholderText=tr("Patient or date"), clearButtonEnabled=True)
        self.view = chooser(tr("Which exams are listed"))
        self.view.setMinimumContentsLength(15)
        views = {tr("All exams"): "all", tr("Today"): "today"}
        views |= {words.name(state): state for state in STATES}
        offer(self.view, views | {tr("Pathology disagrees"): "disputed"})
        self.model, self.table = WorklistTable(), QTableView()
        self.table.setModel(self.model)
        plain_rows(self.table)
        self.table.setTabKeyNavigation(False)
        self.table.setTextElideMode(Qt.TextElideMode.ElideLeft)  # ids differ at their ends
        self.hint, self.status = text(), text()
        self.hint.setStyleSheet("font-size: 8pt")
        self.folder = button(
            tr("Device's folder…"),
            tr("Import and score the scans that arrive in a folder"),
            lambda: WatchDialog(self, arrivals).open(),
        )
        table = button(
            tr("Pathology…"),
            tr("Import a table: patient, clock, diagnosis"),
            self._choose_pathology,
        )
        export = button(
            tr("Results…"),
            tr("Export all exams as a table"),
            lambda: listing.export_results(new_path(self, tr("results"), ".csv")),
        )
        top, buttons = (
            row(self.search, self.view, stretch=self.search),
            row(self.folder, table, export),
        )
        column(self, top, self.table, self.hint, self.status, buttons).setStretchFactor(
            self.table, 1
        )
        self.search.textChanged.connect(self._filter)
        self.search.returnPressed.connect(lambda: self._open(self.model.index(0, 0)))
        self.view.activated.connect(self._filter)
        self.table.clicked.connect(self._open)
        self.table.activated.connect(self._open)
        listing.changed.connect(self._draw)
        arrivals.changed.connect(self._draw_status)
        self._draw_status()

    def _filter(self) -> None:
        self._listing.filter(self.search.text(), self.view.currentData())

    def _open(self, index: QModelIndex) -> None:
        if index.isValid():
            chosen = self.model.rows[index.row()]
            if chosen.scan:
                self.to_label.emit(chosen.scan)
            else:
                self._visit.open(chosen.exam)

    def _draw(self) -> None:
        listed, disputed = self._listing.worklist, self._listing.view == "disputed"
        line = self.table.currentIndex().row()
        chosen = self.model.rows[line][:2] if line >= 0 else None
        if self.model.show_lines(listed.lines, disputed):
            self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
            width_of = self.table.fontMetrics().horizontalAdvance
            for place in range(1, len(self.model.header)):  # Qt would ask the model for each cell
                cells = {self.model.header[place], *(one.cells[place] for one in self.model.rows)}
                self.table.setColumnWidth(place, max(map(width_of, cells)) + _CELL_MARGINS)
            if chosen in (keys := [one[:2] for one in self.model.rows]):
                self.table.selectRow(keys.index(chosen))
        hint = tr("Click an exam to open it. ○: it is incomplete.")
        if disputed:
            hint = tr("Click a row to label that volume.")
        if listed.total > len(listed.lines):
            counts = {"count": len(listed.lines), "total": listed.total}
            hint = tr("The first {count:,} of {total:,}. Search for the others.", **counts)
        self.hint.setText(hint if listed.total else tr("There is no such exam."))

    def _draw_status(self) -> None:
        folder, stint = self._arrivals.folder, self._arrivals.stint
        parts = [tr("Watching {name}", name=folder.name) if folder else tr("No folder is watched")]
        if stint.writing:
            parts.append(tr("{count:,} arriving", count=stint.writing))
        if stint.unscored:
            parts.append(tr("{count:,} to score", count=stint.unscored))
        self.status.setText(" · ".join(parts))

    def _choose_pathology(self) -> None:
        if table := choose_table(self, tr("Pathology")):
            self._listing.import_pathology(table)
