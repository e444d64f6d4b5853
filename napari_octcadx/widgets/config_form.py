"""The fine-tune form, made from the run configuration's fields."""

from typing import Any

from magicgui.widgets import Container, create_widget
from qtpy.QtWidgets import QWidget

from octcadx.study.config import FinetuneConfig

_OPTIONS: dict[str, dict[str, Any]] = {
    "epochs": {"widget_type": "LineEdit"},
    "seed": {"max": 2**31 - 1},
    "weights": {"mode": "d"},
}


class ConfigForm:
    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        for name, field in FinetuneConfig.model_fields.items():
            options = {"tooltip": field.description, **_OPTIONS.get(name, {})}
            widget: Any = create_widget(annotation=field.annotation, name=name, options=options)
            widget.label = name.capitalize()
            if field.default is not None:
                widget.value = field.default
            self.fields[name] = widget
        self.fields["epochs"].native.setPlaceholderText("automatic")

    def widget(self, names: list[str]) -> QWidget:
        container: Any = Container(widgets=[self.fields[name] for name in names])
        container.margins = (0, 0, 0, 0)
        native: QWidget = container.native
        return native

    def config(self) -> FinetuneConfig:
        values = {name: widget.value for name, widget in self.fields.items()}
        return FinetuneConfig.model_validate(values | {"epochs": values["epochs"].strip() or None})
