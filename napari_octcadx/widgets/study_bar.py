"""The top of the panel: which study is open, and which scan is shown."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QPushButton, QWidget

from napari_octcadx.controls.parts import (
    ask_file,
    ask_table_path,
    button,
    column,
    combo_box,
    file_filter,
    menu_button,
    row,
    text,
)
from napari_octcadx.core.mode import ModeCapability
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.session import Session
from napari_octcadx.widgets.dialogs import (
    MaskImportDialog,
    NewStudyDialog,
    RestoreDialog,
    ScanDetailsDialog,
    SecondDiskDialog,
)
from octcadx.language import tr
from octcadx.scans.files import SUFFIXES
from octcadx.study.scans import Scan
from octcadx.study.study import STUDY_FILE


class StudyBar(QWidget):
    """The study's name, and the buttons that create, open, add to and back up a study."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, workspace = session, session.workspace
        self._backups = workspace.backups if workspace else None
        self.name = text(tr("No study"))
        self.name.setWordWrap(False)
        self.new = button(
            tr("New…"),
            tr("Create a study"),
            lambda: NewStudyDialog(self, session.create_study).open(),
        )
        self.open = button(tr("Open…"), tr("Open a study"), self._open)
        self.backup = self._backup_button()
        add = [self._add_button(workspace.context)] if workspace else []
        if workspace:
            self.name.setText(tr("Study: {name}", name=workspace.context.study.folder.name))
        column(self, row(self.name, self.new, self.open, *add, self.backup, stretch=self.name))

    def _add_button(self, context: StudyContext) -> QPushButton:
        def add_scans() -> None:
            kinds = file_filter(tr("Scans"), SUFFIXES) + ";;" + tr("All files") + " (*)"
            files, _ = QFileDialog.getOpenFileNames(self.window(), tr("Add scans"), "", kinds)
            context.import_files(*map(Path, files))

        def add_folder() -> None:
            title = tr("Add a folder of scans or of frames")
            if folder := QFileDialog.getExistingDirectory(self.window(), title):
                context.import_files(Path(folder))

        def add_table() -> None:
            if table := ask_table_path(self, tr("Import a table of scans or patch labels")):
                context.import_files(table)

        entries = {
            tr("Scans…"): add_scans,
            tr("A folder…"): add_folder,
            tr("A table of scans or of labels…"): add_table,
            tr("A folder of masks…"): lambda: MaskImportDialog(self, context).open(),
        }
        return menu_button(tr("Add"), tr("Add scans to the study"), entries)

    def _backup_button(self) -> QPushButton:
        entries = {}
        if backups := self._backups:
            entries = {
                tr("Back up now"): backups.back_up,
                tr("Second disk…"): lambda: SecondDiskDialog(self, backups).open(),
            }
        entries[tr("Restore from a second disk…")] = self._restore
        return menu_button(tr("Backup"), tr("Back up the study, or restore one"), entries)

    def _open(self) -> None:
        if file := ask_file(self, tr("Open a study"), tr("Study") + f" ({STUDY_FILE})"):
            self._session.open(file)

    def _restore(self) -> None:
        second_disk = self._backups.second_disk if self._backups else None
        RestoreDialog(self, second_disk, self._session.restore).open()


class ScanBar(QWidget):
    """The list of the study's scans, and the current scan's patient and clock position."""

    def __init__(self, context: StudyContext) -> None:
        super().__init__()
        self._context, self._view = context, context.view
        self.scans = combo_box(tr("The study's scans (Page Up, Page Down)"))
        self.scans.activated.connect(lambda index: context.go_to(context.snapshot.scans[index].id))
        self.details = text()
        self.edit = button(
            tr("Edit…"), tr("Correct the patient, the clock position or the date"), self._edit
        )
        self.add = button(
            tr("Add to study"), tr("Only a scan in the study can be labelled"), self._add
        )
        column(self, self.scans, row(self.details, self.edit, self.add, stretch=self.details))
        context.snapshot_changed.connect(self._list_scans)
        for signal in (self._view.scan_changed, self._view.mode_changed):
            signal.connect(self._draw)
        self._draw()

    def _list_scans(self) -> None:
        self.scans.clear()
        self.scans.addItems([_title(scan) for scan in self._context.snapshot.scans])
        self._draw()

    def _draw(self) -> None:
        view, snapshot, scan = self._view, self._context.snapshot, self._view.scan
        has_list = bool(snapshot.scans) and view.mode.allows(ModeCapability.SCAN_LIST)
        self.scans.setVisible(has_list)
        self.scans.setCurrentIndex(snapshot.positions.get(view.scan_id, -1))
        self.edit.setVisible(scan is not None)
        self.add.setVisible(bool(view.loaded and not scan))
        if scan:
            clock = tr("{n} o'clock", n=scan.clock) if scan.clock else None
            split = tr("test patient") if scan.split == "test" else None
            parts = scan.patient or tr("Patient unknown"), clock, split
            self.details.setText(" · ".join(filter(None, parts)))
        elif view.loaded:
            self.details.setText(view.loaded.path.name)
        self.details.setVisible(view.loaded is not None)
        self.setHidden(not (has_list or view.loaded))

    def _edit(self) -> None:
        if scan := self._view.scan:
            ScanDetailsDialog(self, self._context, scan).open()

    def _add(self) -> None:
        if loaded := self._view.loaded:
            self._context.import_files(loaded.path)


def _title(scan: Scan) -> str:
    # The clock position comes first, since a device's long file name is cut off before it.
    return f"C{scan.clock:02} · {scan.path.name}" if scan.clock else scan.path.name
