"""The forms that start a reader study, and tune a model."""

from functools import partial

from qtpy.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSpinBox, QWidget

from napari_octcadx.core.session import Session
from napari_octcadx.evaluation.evaluation_controller import EvaluationController
from napari_octcadx.evaluation.reader_study_controller import ReaderStudyController
from napari_octcadx.widgets.dialogs import FormDialog
from napari_octcadx.widgets.parts import offer, text
from octcadx.evaluation.reader_study import ReaderStudy, reader_key, start_reader_study
from octcadx.language import tr
from octcadx.study.models import Model


class ReadersDialog(FormDialog):
    def __init__(
        self,
        parent: QWidget,
        session: Session,
        reading: ReaderStudyController,
        studies: list[ReaderStudy],
    ) -> None:
        which, name, count, reader = QComboBox(), QLineEdit(), QSpinBox(), QLineEdit()
        for study in studies[::-1]:
            which.addItem(study.name, None)
        which.addItem(tr("A new one, of patches"), "patches")
        which.addItem(tr("A new one, of volumes"), "volumes")
        count.setRange(0, 1_000_000)
        count.setSpecialValueText(tr("all"))
        settle = QCheckBox(tr("Settle the readers' disagreements instead"))
        rows = {tr("Reader study"): which, tr("Its name"): name, tr("Items"): count}
        super().__init__(parent, tr("Reader study"), rows | {tr("Your name"): reader, "": settle})
        self.which, self.name, self.count, self.reader, self.settle = (
            which,
            name,
            count,
            reader,
            settle,
        )
        self._session, self._reading = session, reading
        which.currentIndexChanged.connect(self._enable)
        settle.toggled.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        new = self.which.currentData() is not None
        self.name.setEnabled(new)
        self.count.setEnabled(new)
        self.settle.setEnabled(not new)
        self.reader.setEnabled(new or not self.settle.isChecked())

    def _submit(self) -> None:
        reader = reader_key(self.reader.text()) if self.reader.isEnabled() else None
        begin, study = self._reading.begin, self._session.study
        if (level := self.which.currentData()) and study:
            start = partial(
                start_reader_study, study, self.name.text(), level, self.count.value() or None
            )
            self._session.edits.run(start, lambda made: begin(made.name, reader))
        else:
            begin(self.which.currentText(), reader)


class TuneDialog(FormDialog):
    def __init__(self, parent: QWidget, evaluating: EvaluationController, model: Model) -> None:
        sensitivity, voter = QSpinBox(), QComboBox()
        sensitivity.setRange(1, 100)
        sensitivity.setValue(95)
        sensitivity.setSuffix(" %")
        offer(voter, {tr("The cross"): "cross", tr("A trained voter"): "trained"})
        note = text(tr("It makes a copy, with a threshold chosen on validation patients."))
        rows = {tr("Sensitivity"): sensitivity, tr("Voter"): voter, "": note}
        super().__init__(parent, tr("Tune {name}", name=model.name), rows)
        self.sensitivity, self.voter = sensitivity, voter
        self._tune = partial(evaluating.tune, model)

    def _submit(self) -> None:
        self._tune(self.sensitivity.value() / 100, self.voter.currentData())
