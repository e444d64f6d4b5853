"""The Worklist tab."""

from qtpy.QtCore import QModelIndex, Qt, Signal
from qtpy.QtWidgets import QHeaderView, QLineEdit, QTableView, QWidget

from napari_octcadx.controls.form_dialog import FormDialog, optional_folder
from napari_octcadx.controls.parts import (
    ask_export_path,
    ask_table_path,
    button,
    column,
    combo_box,
    folder_edit,
    row,
    set_choices,
    style_table,
    text,
)
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from napari_octcadx.exams.worklist_controller import WorklistController
from napari_octcadx.exams.worklist_table import WorklistTable
from octcadx.clinic import exam_text
from octcadx.clinic.exam import STATES
from octcadx.language import tr

_CELL_MARGINS = 9


class WorklistTab(QWidget):
    """Lists the exams, worst first. It also imports pathology and exports results."""

    label_requested = Signal(int)
    """The user wants to label this scan, on which pathology disagreed."""

    def __init__(
        self, worklist: WorklistController, watcher: WatchFolderController, exams: ExamController
    ) -> None:
        super().__init__()
        self._worklist, self._watcher, self._exams = worklist, watcher, exams
        self.search = QLineEdit(placeholderText=tr("Patient or date"), clearButtonEnabled=True)
        self.filter = combo_box(tr("Which exams are listed"))
        self.filter.setMinimumContentsLength(15)
        filters = {tr("All exams"): "all", tr("Today"): "today"}
        filters |= {exam_text.status_name(state): state for state in STATES}
        set_choices(self.filter, filters | {tr("Pathology disagrees"): "disputed"})
        self.model, self.table = WorklistTable(), QTableView()
        self.table.setModel(self.model)
        style_table(self.table)
        self.table.setTabKeyNavigation(False)
        self.table.setTextElideMode(Qt.TextElideMode.ElideLeft)  # ids differ at their ends
        self.hint, self.status = text(), text()
        self.hint.setStyleSheet("font-size: 8pt")
        self.folder = button(
            tr("Device's folder…"),
            tr("Import and score the scans that arrive in a folder"),
            lambda: WatchDialog(self, watcher).open(),
        )
        pathology = button(
            tr("Pathology…"),
            tr("Import a table with the columns patient, clock and diagnosis"),
            self._choose_pathology,
        )
        export = button(
            tr("Results…"),
            tr("Export all exams as a table"),
            lambda: worklist.export_results(ask_export_path(self, tr("results"), ".csv")),
        )
        top = row(self.search, self.filter, stretch=self.search)
        buttons = row(self.folder, pathology, export)
        layout = column(self, top, self.table, self.hint, self.status, buttons)
        layout.setStretchFactor(self.table, 1)
        self.search.textChanged.connect(self._apply_filter)
        self.search.returnPressed.connect(lambda: self._open(self.model.index(0, 0)))
        self.filter.activated.connect(self._apply_filter)
        self.table.clicked.connect(self._open)
        self.table.activated.connect(self._open)
        worklist.changed.connect(self._draw)
        watcher.changed.connect(self._draw_status)
        self._draw_status()

    def _apply_filter(self) -> None:
        self._worklist.set_filter(self.search.text(), self.filter.currentData())

    def _open(self, index: QModelIndex) -> None:
        if index.isValid():
            selected = self.model.rows[index.row()]
            if selected.scan:
                self.label_requested.emit(selected.scan)
            else:
                self._exams.open(selected.exam)

    def _draw(self) -> None:
        listed, disputed = self._worklist.listed, self._worklist.filter == "disputed"
        current = self.table.currentIndex().row()
        selected = self.model.rows[current][:2] if current >= 0 else None
        if self.model.set_exams(listed.lines, disputed):
            self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
            width_of = self.table.fontMetrics().horizontalAdvance
            for index in range(1, len(self.model.header)):  # Qt would ask the model for each cell
                cells = {
                    self.model.header[index],
                    *(entry.cells[index] for entry in self.model.rows),
                }
                self.table.setColumnWidth(index, max(map(width_of, cells)) + _CELL_MARGINS)
            if selected in (keys := [entry[:2] for entry in self.model.rows]):
                self.table.selectRow(keys.index(selected))
        hint = tr("Click an exam to open it. ○ marks an incomplete exam.")
        if disputed:
            hint = tr("Click a row to label that volume.")
        if listed.total > len(listed.lines):
            hint = tr(
                "Showing the first {count:,} of {total:,} exams. Search to find the others.",
                count=len(listed.lines),
                total=listed.total,
            )
        self.hint.setText(hint if listed.total else tr("No exams were found."))

    def _draw_status(self) -> None:
        folder, status = self._watcher.folder, self._watcher.status
        parts = [tr("Watching {name}", name=folder.name) if folder else tr("No folder is watched")]
        if status.writing:
            parts.append(tr("{count:,} still being saved", count=status.writing))
        if status.unscored:
            parts.append(tr("{count:,} to score", count=status.unscored))
        self.status.setText(" · ".join(parts))

    def _choose_pathology(self) -> None:
        if table := ask_table_path(self, tr("Pathology")):
            self._worklist.import_pathology(table)


class WatchDialog(FormDialog):
    """Chooses the folder that the device exports to."""

    def __init__(self, parent: QWidget, watcher: WatchFolderController) -> None:
        folder = folder_edit(watcher.folder)
        note = tr(
            "Scans that the device saves in this folder are imported and scored as they arrive. "
            "To stop, leave the field empty."
        )
        rows = {tr("Folder"): folder.native, "": text(note)}
        super().__init__(parent, tr("The device's folder"), rows)
        self.folder, self._watcher = folder, watcher

    def _submit(self) -> None:
        self._watcher.watch(optional_folder(self.folder))
