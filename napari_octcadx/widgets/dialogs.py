"""The small forms: a new study, a folder of masks, the device's folder, and a scan's patient."""

from pathlib import Path

from platformdirs import user_documents_path
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from napari_octcadx.core.session import Session
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from napari_octcadx.widgets.parts import column, folder_edit, text
from octcadx.errors import MENDABLE, UserError, describe_error
from octcadx.language import tr
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.tables import cells


class FormDialog(QDialog):
    """Stays open, with the reason, while `_submit` refuses what was typed."""

    def __init__(self, parent: QWidget, title: str, rows: dict[str, QWidget]) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(440)
        form = QFormLayout()
        for label, widget in rows.items():
            form.addRow(label, widget)
        self.fault = text()
        kinds = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        self.ok = buttons.button(kinds.Ok)
        self.ok.setText(tr("OK"))
        buttons.button(kinds.Cancel).setText(tr("Cancel"))
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        column(self, form, self.fault, buttons, margin=10)

    def accept(self) -> None:
        if self._try():
            super().accept()

    def _try(self) -> bool:
        try:
            self._submit()
        except MENDABLE as error:
            self.fault.setText(describe_error(error))
            return False
        return True

    def _submit(self) -> None:
        raise NotImplementedError


class NewStudyDialog(FormDialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        usual = Settings()
        folder = folder_edit(value=user_documents_path() / tr("OCT study"))
        classes = QLineEdit(", ".join(usual.classes))
        high_risk = QLineEdit(", ".join(usual.high_risk))
        ready_cut = QCheckBox(tr("Each image is one ready-cut patch"))
        rows = {
            tr("Folder"): folder.native,
            tr("Classes"): classes,
            tr("High-risk"): high_risk,
            "": ready_cut,
        }
        super().__init__(parent, tr("New study"), rows)
        self.folder, self.classes, self.high_risk = folder, classes, high_risk
        self.ready_cut, self._session = ready_cut, session

    def _submit(self) -> None:
        typed = {"classes": self.classes.text(), "high_risk": self.high_risk.text()}
        settings = Settings.model_validate(typed | {"ready_cut": self.ready_cut.isChecked()})
        folder = Path(self.folder.line_edit.value).expanduser()
        if not folder.is_absolute():
            raise UserError(tr("Choose a folder for the study."))
        self._session.create_study(folder, settings)


class MasksDialog(FormDialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        folder = folder_edit()
        checked = QCheckBox(tr("Blank frames were checked, and are background"))
        super().__init__(
            parent, tr("Masks, named as their scans"), {tr("Folder"): folder.native, "": checked}
        )
        self.folder, self.checked, self._session = folder, checked, session

    def _submit(self) -> None:
        folder = Path(self.folder.line_edit.value).expanduser()
        if not folder.is_absolute():
            raise UserError(tr("Choose the folder with the masks."))
        self._session.add_masks(folder, self.checked.isChecked())


class WatchDialog(FormDialog):
    def __init__(self, parent: QWidget, arrivals: WatchFolderController) -> None:
        folder = folder_edit()
        folder.line_edit.value = str(arrivals.folder or "")
        note = text(tr("Its scans are imported and scored as they arrive. Leave it empty to stop."))
        super().__init__(parent, tr("The device's folder"), {tr("Folder"): folder.native, "": note})
        self.folder, self._arrivals = folder, arrivals

    def _submit(self) -> None:
        typed = self.folder.line_edit.value.strip()
        if typed and not Path(typed).expanduser().is_absolute():
            raise UserError(tr("Choose the folder that the device exports to."))
        self._arrivals.watch(Path(typed).expanduser() if typed else None)


class IdentityDialog(FormDialog):
    def __init__(self, parent: QWidget, session: Session, scan: Scan) -> None:
        patient, clock = QLineEdit(scan.patient or ""), clock_box(scan.clock)
        day = QLineEdit(scan.day or "")
        whole_exam = QCheckBox(tr("Give this patient and date to all scans of the exam"))
        rows: dict[str, QWidget] = {tr("Patient"): patient, tr("Clock position"): clock}
        stays = text(tr("Pathology and signed reports stay with the patient that they name."))
        rows |= {tr("Date"): day, "": whole_exam, " ": stays} if scan.exam else {}
        super().__init__(parent, tr("Whose scan"), rows)
        self.patient, self.clock, self.day, self.whole_exam = patient, clock, day, whole_exam
        self._session, self._scan = session, scan

    def _submit(self) -> None:
        if not self.patient.text().strip():
            raise UserError(tr("Type the patient's id."))
        given = self.patient.text(), self.clock.value() or None, cells.day(self.day.text())
        self._session.correct(self._scan, *given, self.whole_exam.isChecked())


def clock_box(clock: int | None) -> QSpinBox:
    made = QSpinBox()
    made.setRange(0, 12)
    made.setSpecialValueText(tr("unknown"))
    made.setValue(clock or 0)
    return made
