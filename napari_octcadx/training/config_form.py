"""The further settings of a training run."""

from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import CheckBox, ComboBox, LineEdit
from pydantic.fields import FieldInfo
from qtpy.QtWidgets import QDialog, QFormLayout, QWidget

from napari_octcadx.controls.parts import button, column, folder_edit
from octcadx.language import tr, tr_noop
from octcadx.runs.config import RunConfig

_AUTOMATIC = tr_noop("automatic")
_SHOWN_IN_TAB = ("method", "task", "recipe", "start")


class ConfigForm(QDialog):
    """A form that is generated from the fields of a run's configuration."""

    def __init__(self, parent: QWidget, title: str, kind: type[RunConfig]) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self._kind = kind
        self.fields: dict[str, Any] = {}
        rows = QFormLayout()
        rows.setVerticalSpacing(2)
        for name, field in kind.fields_in_order().items():
            if name not in _SHOWN_IN_TAB:
                self.fields[name] = widget = _widget(field)
                widget.tooltip = field.description and tr(field.description)
                rows.addRow(tr(name).replace("_", " ").capitalize(), widget.native)
        column(self, rows, button(tr("Done"), "", self.accept), margin=10)

    def config(self, **chosen: object) -> RunConfig:
        """Validate what was typed, as the command line does with its options."""
        typed = {name: widget.value for name, widget in self.fields.items()}
        given = {k: v for k, v in typed.items() if v is not None and str(v).strip()}
        return self._kind.model_validate(given | chosen)


def _widget(field: FieldInfo) -> Any:
    kinds = [field.annotation, *get_args(field.annotation)]
    if choices := [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]:
        automatic = [(tr(_AUTOMATIC), None)] if field.default is None else []
        return ComboBox(choices=[*automatic, *((tr(c), c) for c in choices)], value=field.default)
    if bool in kinds:
        return CheckBox(value=field.default)
    if Path in kinds:
        return folder_edit()
    line = LineEdit()
    line.native.setPlaceholderText(
        tr(_AUTOMATIC) if field.default in (None, "") else str(field.default)
    )
    return line
