"""The progress of one training run."""

import json
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QLabel, QProgressBar, QWidget

from napari_octcadx.controls import palette
from napari_octcadx.controls.parts import button, column, combo_box, row, set_choices, text
from napari_octcadx.training.training_controller import TrainingController
from octcadx.language import tr
from octcadx.progress import format_duration

_PLOT_HEIGHT = 76
_PREVIEW_WIDTH, _PREVIEW_HEIGHT = 340, 72


class RunView(QWidget):
    """Shows a run's time left, its loss curves and examples of its images."""

    def __init__(self, training: TrainingController) -> None:
        super().__init__()
        self._training = training
        self.runs = combo_box(
            tr("The study's runs. They run one at a time, and continue if the window closes")
        )
        self.runs.activated.connect(lambda: training.select(self.runs.currentData()))
        self.cancel = button(
            tr("Cancel"), tr("Stop this run. You can resume it later"), training.cancel
        )
        self.resume = button(
            tr("Resume"), tr("Continue this run from where it stopped"), training.resume
        )
        self.progress = QProgressBar()
        self.preview = RunPreview()
        self.curves: list[Any] = []
        self._layout = column(
            self,
            row(QLabel(tr("Run")), self.runs, self.cancel, self.resume, stretch=self.runs),
            self.progress,
            self.preview,
        )
        training.changed.connect(self._draw)
        self.hide()

    def _draw(self) -> None:
        training, run, progress = self._training, self._training.run, self._training.progress
        self.setVisible(run is not None)
        if run is None:
            return
        set_choices(
            self.runs,
            {f"{r.id}. {r.name}: {r.state_text}": r.id for r in training.runs},
            run.id,
        )
        self.cancel.setVisible(not run.ended)
        self.resume.setVisible(run.resumable)
        self.resume.setText(tr("Run anyway") if run.state == "held" else tr("Resume"))
        self.resume.setToolTip(run.message or tr("Continue this run from where it stopped"))
        self.progress.setVisible(not run.ended)
        step, words = progress.last_update if run.state == "running" else None, tr("Starting…")
        if step and step.seconds_left:
            words = tr(
                "{stage}: {time} left", stage=step.stage, time=format_duration(step.seconds_left)
            )
        elif step:
            words = step.description
        elif any(other.state == "running" for other in training.runs if other is not run):
            words = tr("Waiting for earlier runs")
        self.progress.setMaximum(max(step.total, 1) if step else 1)
        self.progress.setValue(step.done if step else 0)
        self.progress.setFormat(words)
        self.preview.show_picture(progress.preview)
        if progress.losses and not self.curves:
            self._add_plot()
        for curve, points in zip(
            self.curves, (progress.losses, progress.validation_losses), strict=False
        ):
            curve.setData(list(points), list(points.values()))

    def _add_plot(self) -> None:
        import pyqtgraph  # slow to import, and most users never train

        plot = pyqtgraph.PlotWidget(background=None, enableMenu=False)
        plot.setToolTip(
            tr("The loss at each step. Orange dots are the loss on validation patients.")
        )
        plot.setLabel("left", tr("loss"))
        plot.getAxis("left").enableAutoSIPrefix(False)
        plot.setMouseEnabled(x=False, y=False)
        plot.hideButtons()
        plot.setStyleSheet("background: transparent")  # so that it follows napari's theme
        for axis in ("left", "bottom"):
            plot.getAxis(axis).setTextPen(palette.ON_EITHER_THEME)
        plot.setFixedHeight(_PLOT_HEIGHT)
        self._layout.insertWidget(self._layout.indexOf(self.preview), plot)
        dots = {
            "symbol": "o",
            "symbolSize": 5,
            "symbolPen": None,
            "symbolBrush": palette.VALIDATION,
        }
        self.curves = [
            plot.plot(pen=palette.GRID, autoDownsample=True),
            plot.plot(pen=None, **dots),
        ]


class RunPreview(QWidget):
    """Shows the panels of a run's preview picture, each with its caption."""

    def __init__(self) -> None:
        super().__init__()
        self.setToolTip(tr("Examples of the images that this run trains on"))
        self.captions: list[str] = []
        self._png = b""
        self._panels = QHBoxLayout(self)
        self._panels.setContentsMargins(0, 0, 0, 0)
        self._panels.setSpacing(2)
        self.hide()

    def show_picture(self, png: bytes) -> None:
        if png == self._png:
            return
        self._png, image = png, QImage.fromData(png)
        self.captions = json.loads(image.text("captions") or "[]")
        self.setVisible(bool(self.captions))
        while (old := self._panels.takeAt(0)) and (panel := old.widget()):
            panel.hide()
            panel.deleteLater()
        for index, caption in enumerate(self.captions):
            width = image.width() // len(self.captions)
            part = image.copy(index * width, 0, width, image.height()).scaled(
                _PREVIEW_WIDTH // len(self.captions),
                _PREVIEW_HEIGHT,
                Qt.AspectRatioMode.KeepAspectRatio,
                Qt.TransformationMode.SmoothTransformation,
            )
            panel, picture, words = QWidget(), QLabel(), text(caption)
            picture.setPixmap(QPixmap.fromImage(part))
            words.setStyleSheet("font-size: 8pt")
            for label in (picture, words):
                label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            column(panel, picture, words).setSpacing(0)
            self._panels.addWidget(panel)
