"""Which study, which scan, and whose it is."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QMenu, QProgressBar, QPushButton, QWidget

from napari_octcadx.core.backup_controller import BackupController
from napari_octcadx.core.session import Session
from napari_octcadx.widgets.backup_dialogs import RestoreDialog, SecondDiskDialog
from napari_octcadx.widgets.dialogs import IdentityDialog, MasksDialog, NewStudyDialog
from napari_octcadx.widgets.parts import button, choose_table, chooser, column, row, text
from octcadx.language import tr
from octcadx.progress import ProgressUpdate
from octcadx.scans.files import SUFFIXES
from octcadx.study.scans import Scan
from octcadx.study.study import STUDY_FILE


class StudyBar(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._brief = session, False
        self.name = text()
        self.name.setWordWrap(False)
        self.new = button(
            tr("New…"), tr("Make a study"), lambda: NewStudyDialog(self, session).open()
        )
        self.open = button(tr("Open…"), tr("Open a study"), self._choose_study)
        self.add = QPushButton(tr("Add"))
        self.add.setToolTip(tr("Add scans to the study"))
        menu = QMenu(self.add)
        menu.addAction(tr("Scans…"), self._choose_scans)
        menu.addAction(tr("A folder…"), self._choose_folder)
        menu.addAction(tr("A table of scans or of labels…"), self._choose_table)
        menu.addAction(tr("A folder of masks…"), lambda: MasksDialog(self, session).open())
        self.add.setMenu(menu)
        self.backups = self._backup_menu(BackupController(session))
        self.scans = chooser(tr("The study's scans (Page Up, Page Down)"))
        self.scans.activated.connect(lambda index: session.show(session.contents.scans[index]))
        self.identity = text()
        self.edit = button(
            tr("Edit…"), tr("Correct the patient, the clock position or the date"), self._edit
        )
        self.adopt = button(tr("Add to study"), tr("Labels are kept in the study"), self._adopt)
        self.progress = QProgressBar()
        self.progress.hide()
        column(
            self,
            row(self.name, self.new, self.open, self.add, self.backups, stretch=self.name),
            self.scans,
            row(self.identity, self.edit, self.adopt, stretch=self.identity),
            self.progress,
        )
        session.contents_changed.connect(self._list_scans)
        session.shown_changed.connect(self._draw)
        session.importing.connect(self._draw_progress)
        self._draw()

    def set_brief(self, brief: bool) -> None:
        """Without the list of scans, where exams take its place."""
        self._brief = brief
        self._draw()

    def _backup_menu(self, controller: BackupController) -> QPushButton:
        made = QPushButton(tr("Backup"))
        made.setToolTip(tr("Back up the study, or restore one"))
        menu = QMenu(made)
        self._need_a_study = (
            menu.addAction(tr("Back up now"), controller.back_up),
            menu.addAction(tr("Second disk…"), lambda: SecondDiskDialog(self, controller).open()),
        )
        menu.addAction(
            tr("Restore from a second disk…"), lambda: RestoreDialog(self, controller).open()
        )
        made.setMenu(menu)
        return made

    def _list_scans(self) -> None:
        self.scans.clear()
        self.scans.addItems([_title(scan) for scan in self._session.contents.scans])
        self._draw()

    def _draw(self) -> None:
        study, shown = self._session.study, self._session.shown
        scan = shown.scan if shown else None
        self.name.setText(tr("Study: {name}", name=study.folder.name) if study else tr("No study"))
        self.add.setVisible(study is not None)
        for action in self._need_a_study:
            action.setEnabled(study is not None)
        self.scans.setVisible(bool(self._session.contents.scans) and not self._brief)
        self.scans.setCurrentIndex(self._session.contents.places.get(scan.id, -1) if scan else -1)
        self.edit.setVisible(scan is not None)
        self.adopt.setVisible(bool(study and shown and not scan))
        parts = []
        if scan:
            clock = scan.clock and tr("{n} o'clock", n=scan.clock)
            parts = [scan.patient or tr("Patient unknown"), clock]
            parts.append(tr("test patient") if scan.split == "test" else None)
        elif shown:
            parts = [shown.path.name]
        self.identity.setText(" · ".join(str(part) for part in parts if part))
        self.identity.setVisible(shown is not None)

    def _draw_progress(self, step: ProgressUpdate) -> None:
        self.progress.setVisible(step.total > 1 and step.done < step.total)
        self.progress.setMaximum(step.total)
        self.progress.setValue(step.done)
        self.progress.setFormat(step.in_words)

    def _edit(self) -> None:
        if self._session.shown and (scan := self._session.shown.scan):
            IdentityDialog(self, self._session, scan).open()

    def _adopt(self) -> None:
        if self._session.shown:
            self._session.add(self._session.shown.path)

    def _choose_study(self) -> None:
        kind = tr("Study") + f" ({STUDY_FILE})"
        if path := QFileDialog.getOpenFileName(self, tr("Open a study"), "", kind)[0]:
            self._session.open(Path(path))

    def _choose_scans(self) -> None:
        suffixes = " ".join(f"*{suffix}" for suffix in SUFFIXES)
        kind = tr("Scans") + f" ({suffixes});;" + tr("All files") + " (*)"
        self._add(*QFileDialog.getOpenFileNames(self, tr("Add scans"), "", kind)[0])

    def _choose_folder(self) -> None:
        self._add(QFileDialog.getExistingDirectory(self, tr("Add a folder of scans or of frames")))

    def _choose_table(self) -> None:
        if table := choose_table(self, tr("Add a table")):
            self._session.add(table)

    def _add(self, *paths: str) -> None:
        self._session.add(*(Path(path) for path in paths if path))


def _title(scan: Scan) -> str:
    # The clock comes first, since a device's long name is cut off before it.
    return f"C{scan.clock:02} · {scan.path.name}" if scan.clock else scan.path.name
