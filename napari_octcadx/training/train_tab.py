"""Queue a run, and watch it."""

from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QWidget

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.session import Session
from napari_octcadx.training.run_form import RunForm
from napari_octcadx.training.run_view import RunView
from napari_octcadx.training.training_controller import TrainingController
from napari_octcadx.widgets.parts import column, text
from octcadx.language import tr


class TrainTab(QWidget):
    def __init__(
        self, session: Session, training: TrainingController, result: PredictionController
    ) -> None:
        super().__init__()
        self._session, self._result = session, result
        self._lane, self._asked_for_hardware = SerialExecutor(self, lambda message: None), False
        self.run_form = RunForm(session, training)
        self.run_view = RunView(training)
        self.next_step = text()
        column(self, self.run_form, self.run_view, self.next_step, margin=4)
        session.contents_changed.connect(self._draw)

    def showEvent(self, event: QShowEvent) -> None:
        # Only torch knows, and that lives in the worker.
        if not self._asked_for_hardware and (worker := self._result.worker):
            self._asked_for_hardware = True
            self._lane.run(worker.hardware, self.run_form.name_hardware)
        super().showEvent(event)

    def _draw(self) -> None:
        newest = [m for m in self._session.contents.models[-1:] if m.role != "pretrained"]
        self.next_step.setVisible(bool(newest) and not newest[0].active)
        for model in newest:
            self.next_step.setText(
                tr("{name} is not active. Compare it in the Models tab.", name=model.name)
            )
