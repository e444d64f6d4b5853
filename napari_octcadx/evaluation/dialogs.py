"""The forms that start a reader study, and tune a model."""

from functools import partial

from qtpy.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSpinBox, QWidget

from napari_octcadx.controls.form_dialog import FormDialog
from napari_octcadx.controls.parts import set_choices, text
from napari_octcadx.evaluation.models_controller import ModelsController
from napari_octcadx.evaluation.reader_study_controller import ReaderStudyController
from octcadx.evaluation.reader_study import ReaderStudy, reader_key
from octcadx.language import tr
from octcadx.study.models import Model


class ReaderStudyDialog(FormDialog):
    """Starts a reader study, continues one, or settles its disagreements."""

    def __init__(
        self, parent: QWidget, controller: ReaderStudyController, studies: list[ReaderStudy]
    ) -> None:
        choice, name, count, reader = QComboBox(), QLineEdit(), QSpinBox(), QLineEdit()
        for study in studies[::-1]:
            choice.addItem(study.name, None)
        choice.addItem(tr("New reader study of patches"), "patches")
        choice.addItem(tr("New reader study of volumes"), "volumes")
        count.setRange(0, 1_000_000)
        count.setSpecialValueText(tr("all"))
        settle = QCheckBox(tr("Give the final answer where the readers disagree"))
        rows = {
            tr("Reader study"): choice,
            tr("Name of the new study"): name,
            tr("Number of items"): count,
        }
        super().__init__(parent, tr("Reader study"), rows | {tr("Your name"): reader, "": settle})
        self.choice, self.name, self.count = choice, name, count
        self.reader, self.settle, self._controller = reader, settle, controller
        choice.currentIndexChanged.connect(self._enable)
        settle.toggled.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        new = self.choice.currentData() is not None
        self.name.setEnabled(new)
        self.count.setEnabled(new)
        self.settle.setEnabled(not new)
        self.reader.setEnabled(new or not self.settle.isChecked())

    def _submit(self) -> None:
        reader = reader_key(self.reader.text()) if self.reader.isEnabled() else None
        if level := self.choice.currentData():
            self._controller.create(self.name.text(), level, self.count.value() or None, reader)
        else:
            self._controller.resume(self.choice.currentText(), reader)


class TuneDialog(FormDialog):
    """Asks for the sensitivity and the voting rule that a model is tuned for."""

    def __init__(self, parent: QWidget, models: ModelsController, model: Model) -> None:
        sensitivity, voter = QSpinBox(), QComboBox()
        sensitivity.setRange(1, 100)
        sensitivity.setValue(95)
        sensitivity.setSuffix(" %")
        set_choices(
            voter,
            {
                tr("Cross vote (neighbouring suspicious patches)"): "cross",
                tr("Rule learnt from pathology results"): "trained",
            },
        )
        note = text(
            tr("Tuning makes a copy of the model, with a threshold chosen on validation patients.")
        )
        rows = {tr("Sensitivity"): sensitivity, tr("Voter"): voter, "": note}
        super().__init__(parent, tr("Tune {name}", name=model.name), rows)
        self.sensitivity, self.voter = sensitivity, voter
        self._tune = partial(models.tune, model)

    def _submit(self) -> None:
        self._tune(self.sensitivity.value() / 100, self.voter.currentData())
