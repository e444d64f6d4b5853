"""Queue a run, watch it, and choose the active models."""

from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QLabel, QWidget

from napari_octcadx.background import Lane
from napari_octcadx.result import Result
from napari_octcadx.session import Session
from napari_octcadx.training import Training
from napari_octcadx.widgets.parts import button, chooser, column, offer, row, text
from napari_octcadx.widgets.run_form import RunForm
from napari_octcadx.widgets.run_view import RunView


class TrainTab(QWidget):
    def __init__(self, session: Session, training: Training, result: Result) -> None:
        super().__init__()
        self._session, self._result = session, result
        self._lane, self._asked_for_hardware = Lane(self, lambda message: None), False
        self.run_form = RunForm(session, training)
        self.run_view = RunView(training)
        self.models = chooser("The study's models")
        self.models.currentIndexChanged.connect(self._draw_model)
        self.activate = button("Make active", "Use this model from now on", self._activate)
        self.summary = text()
        models = row(QLabel("Model"), self.models, self.activate, stretch=self.models)
        column(self, self.run_form, self.run_view, models, self.summary, margin=4)
        session.contents_changed.connect(self._list_models)
        self._draw_model()

    def showEvent(self, event: QShowEvent) -> None:
        # Only torch knows, and that lives in the worker.
        if not self._asked_for_hardware and (worker := self._result.worker):
            self._asked_for_hardware = True
            self._lane.run(worker.hardware, self.run_form.name_hardware)
        super().showEvent(event)

    def _activate(self) -> None:
        self._session.activate(self.models.currentData())

    def _list_models(self) -> None:
        models = self._session.contents.models
        newest = models[-1].name if len(models) > self.models.count() else None
        offer(self.models, {m.name + " (active)" * m.active: m.name for m in models}, newest)
        self._draw_model()

    def _draw_model(self) -> None:
        contents, chosen = self._session.contents, self.models.currentData()
        idle = [m.name for m in contents.models if not m.active and m.role != "pretrained"]
        self.activate.setEnabled(chosen in idle)
        self.summary.setText(contents.summaries.get(chosen, "There is no model yet."))
