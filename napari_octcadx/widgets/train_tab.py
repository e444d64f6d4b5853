"""Start a fine-tune, watch its loss, and choose the active model."""

from typing import Any

from pydantic import ValidationError
from qtpy.QtWidgets import QDialog, QLabel, QProgressBar, QWidget

from napari_octcadx import palette
from napari_octcadx.session import Session
from napari_octcadx.training import Training
from napari_octcadx.widgets.config_form import ConfigForm
from napari_octcadx.widgets.parts import button, chooser, column, row, text
from octcadx.errors import describe


class TrainTab(QWidget):
    def __init__(self, session: Session, training: Training) -> None:
        super().__init__()
        self._session, self._training = session, training
        self.form = ConfigForm()
        self.more = QDialog(self)
        self.more.setWindowTitle("Fine-tuning settings")
        others = self.form.widget([name for name in self.form.fields if name != "recipe"])
        column(self.more, others, button("Done", "", self.more.accept), margin=10)

        recipe = self.form.fields["recipe"].native
        self.settings = button("Settings…", "Name, epochs, seed, device, weights", self.more.open)
        self.start = button("Fine-tune", "Train a new model on the labels", self._start)
        self.cancel = button("Cancel", "Stop training, and make no model", training.cancel)
        self.status = text()
        self.progress = QProgressBar()
        self.curve: Any = None
        self.models = chooser("The study's models")
        self.models.currentIndexChanged.connect(self._draw_model)
        self.activate = button("Make active", "Use this model for verdicts", self._activate)
        self.summary = text()
        self._layout = column(
            self,
            row(QLabel("Recipe"), recipe, self.settings, self.start, self.cancel, stretch=recipe),
            self.status,
            self.progress,
            row(QLabel("Model"), self.models, self.activate, stretch=self.models),
            self.summary,
            margin=4,
        )
        self._layout.addStretch()
        training.changed.connect(self._draw_run)
        session.contents_changed.connect(self._list_models)
        self._draw_run()
        self._draw_model()

    def _start(self) -> None:
        try:
            self._training.start(self.form.config())
        except ValidationError as error:
            self._session.told.emit(describe(error))

    def _activate(self) -> None:
        self._session.activate(self.models.currentData())

    def _draw_run(self) -> None:
        training, step = self._training, self._training.step
        self.start.setVisible(not training.busy)
        self.start.setEnabled(training.lacking is None)
        self.cancel.setVisible(training.busy)
        self.cancel.setEnabled(training.worker is not None)
        self.progress.setVisible(training.busy)
        self.status.setVisible(not training.busy)
        self.progress.setMaximum(max(step.total, 1) if step else 1)
        self.progress.setValue(step.done if step else 0)
        self.progress.setFormat(f"{step.stage}: %v of %m" if step else "Starting…")
        counts = training.counts
        listed = ", ".join(f"{name} {counts[name]}" for name in self._session.settings.classes)
        lines = [training.lacking or f"Training labels: {listed}. {training.left_out}"]
        if run := training.run:
            lines.append(f"Last run: {run.state}. {run.message if run.state == 'failed' else ''}")
        self.status.setText("\n".join(lines))
        if training.losses or self.curve:
            self.curve = self.curve or self._add_plot()
            self.curve.setData(range(1, len(training.losses) + 1), training.losses)

    def _add_plot(self) -> Any:
        import pyqtgraph  # slow to import, and most visits never train

        plot = pyqtgraph.PlotWidget(background=None, enableMenu=False)
        plot.setToolTip("The loss at each step. It falls as the model learns.")
        plot.setLabel("left", "loss")
        plot.getAxis("left").enableAutoSIPrefix(False)
        plot.setMouseEnabled(x=False, y=False)
        plot.hideButtons()
        plot.setFixedHeight(90)
        self._layout.insertWidget(self._layout.indexOf(self.progress) + 1, plot)
        return plot.plot(pen=pyqtgraph.mkPen(palette.GRID), autoDownsample=True)

    def _list_models(self) -> None:
        models, chosen = self._session.contents.models, self.models.currentData()
        grown = len(models) != self.models.count()
        self.models.clear()
        for model in models:
            self.models.addItem(model.name + " (active)" * model.active, model.name)
        self.models.setCurrentIndex(len(models) - 1 if grown else self.models.findData(chosen))
        self._draw_model()

    def _draw_model(self) -> None:
        contents, chosen = self._session.contents, self.models.currentData()
        self.activate.setEnabled(any(m.name == chosen and not m.active for m in contents.models))
        self.summary.setText(contents.summaries.get(chosen, "There is no model yet."))
