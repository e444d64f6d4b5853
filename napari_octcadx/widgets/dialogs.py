"""The forms of the study bar."""

from collections.abc import Callable
from pathlib import Path

from platformdirs import user_documents_path
from qtpy.QtWidgets import QCheckBox, QLineEdit, QWidget

from napari_octcadx.controls.form_dialog import (
    FormDialog,
    clock_box,
    optional_folder,
    required_folder,
)
from napari_octcadx.controls.parts import folder_edit, text
from napari_octcadx.core.backup_controller import BackupController
from napari_octcadx.core.study_context import StudyContext
from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.tables import cells


class NewStudyDialog(FormDialog):
    """Asks for a new study's folder and classes."""

    def __init__(self, parent: QWidget, create: Callable[[Path, Settings], None]) -> None:
        defaults = Settings()
        folder = folder_edit(user_documents_path() / tr("OCT study"))
        classes = QLineEdit(", ".join(defaults.classes))
        high_risk = QLineEdit(", ".join(defaults.high_risk))
        ready_cut = QCheckBox(tr("Each image is already cropped to one patch"))
        rows = {tr("Folder"): folder.native, tr("Classes"): classes, tr("High-risk"): high_risk}
        super().__init__(parent, tr("New study"), rows | {"": ready_cut})
        self.folder, self.classes, self.high_risk = folder, classes, high_risk
        self.ready_cut, self._create = ready_cut, create

    def _submit(self) -> None:
        typed = {"classes": self.classes.text(), "high_risk": self.high_risk.text()}
        settings = Settings.model_validate(typed | {"ready_cut": self.ready_cut.isChecked()})
        self._create(required_folder(self.folder), settings)


class MaskImportDialog(FormDialog):
    """Imports a folder of mask files."""

    def __init__(self, parent: QWidget, context: StudyContext) -> None:
        folder = folder_edit()
        checked = QCheckBox(tr("Treat frames with an empty mask as checked (background only)"))
        note = text(tr("Each mask file must be named after its scan."))
        rows = {tr("Folder"): folder.native, "": checked, " ": note}
        super().__init__(parent, tr("Import masks"), rows)
        self.folder, self.checked, self._context = folder, checked, context

    def _submit(self) -> None:
        self._context.import_masks(required_folder(self.folder), self.checked.isChecked())


class ScanDetailsDialog(FormDialog):
    """Corrects a scan's patient, clock position and date."""

    def __init__(self, parent: QWidget, context: StudyContext, scan: Scan) -> None:
        patient, clock = QLineEdit(scan.patient or ""), clock_box(scan.clock)
        day = QLineEdit(scan.day or "")
        whole_exam = QCheckBox(tr("Give this patient and date to all scans of the exam"))
        rows: dict[str, QWidget] = {tr("Patient"): patient, tr("Clock position"): clock}
        if scan.exam:
            note = tr("Pathology results and signed reports stay with the original patient.")
            rows |= {tr("Date"): day, "": whole_exam, " ": text(note)}
        super().__init__(parent, tr("Edit the scan's details"), rows)
        self.patient, self.clock, self.day, self.whole_exam = patient, clock, day, whole_exam
        self._context, self._scan = context, scan

    def _submit(self) -> None:
        if not self.patient.text().strip():
            raise UserError(tr("Enter the patient ID."))
        details = self.patient.text(), self.clock.value() or None, cells.day(self.day.text())
        self._context.correct_scan(self._scan, *details, self.whole_exam.isChecked())


class SecondDiskDialog(FormDialog):
    """Chooses the folder on another disk to which the study is copied."""

    def __init__(self, parent: QWidget, backups: BackupController) -> None:
        folder = folder_edit(backups.second_disk)
        note = tr(
            "Every change, the models and the watched folder's scans are also copied to this "
            "folder. To stop copying, leave the field empty."
        )
        super().__init__(parent, tr("Second disk"), {tr("Folder"): folder.native, "": text(note)})
        self.folder, self._backups = folder, backups

    def _submit(self) -> None:
        self._backups.set_second_disk(optional_folder(self.folder))


class RestoreDialog(FormDialog):
    """Restores a study from its copy on a second disk."""

    def __init__(
        self, parent: QWidget, second_disk: Path | None, restore: Callable[[Path, Path], None]
    ) -> None:
        source = folder_edit(second_disk)
        folder = folder_edit(user_documents_path() / tr("OCT study"))
        note = text(tr("Restore into the damaged study's folder, or into a new one."))
        rows = {tr("Second disk"): source.native, tr("Restore into"): folder.native, "": note}
        super().__init__(parent, tr("Restore from a second disk"), rows)
        self.source, self.folder, self._restore = source, folder, restore

    def _submit(self) -> None:
        self._restore(required_folder(self.folder), required_folder(self.source))
