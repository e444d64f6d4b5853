"""The base of the panel's forms."""

from pathlib import Path

from magicgui.widgets import FileEdit
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QSpinBox, QWidget

from napari_octcadx.controls.parts import column, text
from octcadx.errors import EXPECTED_ERRORS, UserError, describe_error
from octcadx.language import tr


class FormDialog(QDialog):
    """A form that stays open, and shows the reason, while `_submit` refuses what was typed."""

    def __init__(self, parent: QWidget, title: str, rows: dict[str, QWidget]) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(440)
        form = QFormLayout()
        for label, widget in rows.items():
            form.addRow(label, widget)
        self.error = text()
        standard = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(standard.Ok | standard.Cancel)
        self.ok = buttons.button(standard.Ok)
        self.ok.setText(tr("OK"))
        buttons.button(standard.Cancel).setText(tr("Cancel"))
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        column(self, form, self.error, buttons, margin=10)

    def accept(self) -> None:
        if self._try_submit():
            super().accept()

    def _try_submit(self) -> bool:
        try:
            self._submit()
        except EXPECTED_ERRORS as error:
            self.error.setText(describe_error(error))
            return False
        return True

    def _submit(self) -> None:
        raise NotImplementedError


def required_folder(field: FileEdit) -> Path:
    path = Path(field.line_edit.value.strip()).expanduser()
    if not path.is_absolute():
        raise UserError(tr("Choose a folder, or type its full path."))
    return path


def optional_folder(field: FileEdit) -> Path | None:
    return required_folder(field) if field.line_edit.value.strip() else None


def clock_box(clock: int | None) -> QSpinBox:
    """A field for a clock position, whose value is 0 if the position is unknown."""
    box = QSpinBox()
    box.setRange(0, 12)
    box.setSpecialValueText(tr("unknown"))
    box.setValue(clock or 0)
    return box
