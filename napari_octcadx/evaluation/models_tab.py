"""The Models tab."""

from qtpy.QtWidgets import QHeaderView, QWidget

from napari_octcadx.controls.parts import (
    Table,
    ask_export_path,
    ask_file,
    button,
    column,
    row,
    text,
)
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.evaluation.dialogs import ReaderStudyDialog, TuneDialog
from napari_octcadx.evaluation.evaluation_controller import EvaluationController
from napari_octcadx.evaluation.models_controller import ModelsController
from napari_octcadx.evaluation.reader_study_controller import ReaderStudyController
from octcadx.exchange.model_files import MODEL_SUFFIX
from octcadx.language import tr, tr_noop
from octcadx.study.models import Model

_METRICS = {
    tr_noop("Acc."): "accuracy",
    tr_noop("Sens."): "sensitivity",
    tr_noop("Spec."): "specificity",
}


class ModelsTab(QWidget):
    """Lists the study's models side by side, newest first, with buttons for the selected one."""

    def __init__(
        self,
        context: StudyContext,
        models: ModelsController,
        evaluation: EvaluationController,
        reader_study: ReaderStudyController,
    ) -> None:
        super().__init__()
        self._context, self._models = context, models
        self._evaluation, self._reader_study = evaluation, reader_study
        self.heading, self.table, self.summary = text(), Table(), text()
        self.table.verticalHeader().setMinimumSectionSize(20)
        self.table.verticalHeader().setDefaultSectionSize(20)
        self.table.setFixedHeight(106)  # four models, and room for a verdict and a message
        self.table.setToolTip(
            tr("Accuracy over all classes, sensitivity and specificity, by patch")
        )
        self.table.itemSelectionChanged.connect(self._draw_selected)
        self.activate = button(tr("Make active"), tr("Use this model from now on"), self._activate)
        self.export = button(tr("Export…"), tr("Save this model as one file"), self._export)
        add = button(tr("Import…"), tr("Add a model that another study exported"), self._import)
        self.evaluate = button(
            tr("Evaluate"), tr("Evaluate this model on the test patients"), self._evaluate
        )
        self.tune = button(
            tr("Tune…"), tr("Choose this model's threshold to reach a sensitivity"), self._tune
        )
        self.readers = button(
            tr("Readers…"), tr("Start or continue a blinded reader study"), self._choose_readers
        )
        buttons = row(self.activate, self.export, add), row(self.evaluate, self.tune, self.readers)
        column(self, self.heading, self.table, *buttons, self.summary, margin=4)
        models.changed.connect(self._draw)

    @property
    def selected(self) -> Model | None:
        models, index = self._context.snapshot.models[::-1], self.table.currentRow()
        return models[index] if 0 <= index < len(models) else None

    def _activate(self) -> None:
        if model := self.selected:
            self._models.activate(model)

    def _evaluate(self) -> None:
        if model := self.selected:
            self._evaluation.evaluate(model)

    def _tune(self) -> None:
        if model := self.selected:
            TuneDialog(self, self._models, model).open()

    def _choose_readers(self) -> None:
        controller = self._reader_study
        controller.list_studies(lambda studies: ReaderStudyDialog(self, controller, studies).open())

    def _export(self) -> None:
        if (model := self.selected) and (file := ask_export_path(self, tr("model"), MODEL_SUFFIX)):
            self._models.export_to(model, file)

    def _import(self) -> None:
        if file := ask_file(self, tr("Import a model"), f"*{MODEL_SUFFIX}"):
            self._models.import_from(file)

    def _draw(self) -> None:
        snapshot, comparison, rows = self._context.snapshot, self._models.comparison, []
        models = snapshot.models[::-1]
        for model in models:
            card = snapshot.card_of(model)
            metrics = dict(comparison.figures.get(model.name) or {}) if comparison else {}
            values = (metrics.get(key) for key in _METRICS.values())
            about = (card.origin, f"{sum(card.fitted_labels.values()):,}") if card else ("", "")
            name = f"● {model.name}" if model.active else model.name
            rows.append((name, *about, *("–" if v is None else f"{v:.1%}" for v in values)))
        selected = self.table.currentRow() if len(rows) == self.table.rowCount() else 0
        header = (tr("Model"), tr("From"), tr("Labels"), *map(tr, _METRICS))
        self.table.fill(header, rows, bold=[n for n, model in enumerate(models) if model.active])
        # A long origin must not squeeze out the model's name.
        self.table.horizontalHeader().setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.table.setCurrentCell(max(selected, 0), 0)
        waiting = (
            tr("Comparing on validation patients…") if models else tr("There is no model yet.")
        )
        self.heading.setText(comparison.summary if comparison else waiting)
        self._draw_selected()

    def _draw_selected(self) -> None:
        snapshot, comparison, model = self._context.snapshot, self._models.comparison, self.selected
        self.activate.setEnabled(bool(model and not model.active and model.role != "pretrained"))
        self.export.setEnabled(model is not None)
        for control in (self.evaluate, self.tune):
            control.setEnabled(bool(model and model.role == "verdict"))
        if model and (card := snapshot.card_of(model)):
            title = tr("{name} is active.", name=model.name) if model.active else f"{model.name}."
            origin = tr("Trained from: {origin}.", origin=card.origin)
            remark = comparison.remark(model.name) if comparison else ""
            self.summary.setText(f"{title} {origin} {card.summary} {remark}")
        else:
            self.summary.setText(snapshot.card_errors[model.name] if model else "")
