"""The study's models side by side; choosing, moving, evaluating and tuning one."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.session import Session
from napari_octcadx.evaluation.dialogs import ReadersDialog, TuneDialog
from napari_octcadx.evaluation.evaluation_controller import EvaluationController
from napari_octcadx.evaluation.evaluation_view import EvaluationView
from napari_octcadx.evaluation.reader_study_controller import ReaderStudyController
from napari_octcadx.widgets.parts import Table, button, column, new_path, row, text
from octcadx.evaluation.reader_study import reader_studies
from octcadx.exchange.model_files import MODEL_SUFFIX, export_model
from octcadx.language import tr, tr_noop
from octcadx.operations.import_model import import_model
from octcadx.study.models import Model

if TYPE_CHECKING:
    from octcadx.evaluation.model_comparison import ModelComparison

_FIGURES = {
    tr_noop("Acc."): "accuracy",
    tr_noop("Sens."): "sensitivity",
    tr_noop("Spec."): "specificity",
}


class ModelsTab(QWidget):
    def __init__(
        self,
        session: Session,
        result: PredictionController,
        evaluating: EvaluationController,
        reading: ReaderStudyController,
    ) -> None:
        super().__init__()
        self._session, self._result = session, result
        self._evaluating, self._reading = evaluating, reading
        self._lane, self._comparing = (
            SerialExecutor(self, session.told.emit),
            SerialExecutor(self, session.told.emit),
        )
        self.comparison: ModelComparison | None = None
        self._asked = object()
        self.basis, self.table, self.summary = text(), Table(), text()
        self.table.setFixedHeight(136)  # five models, and room for a message
        self.table.setToolTip(
            tr("Accuracy over all classes, sensitivity and specificity, by patch")
        )
        self.table.itemSelectionChanged.connect(self._draw_chosen)
        self.activate = button(tr("Make active"), tr("Use this model from now on"), self._activate)
        self.export = button(tr("Export…"), tr("Write it to one file"), self._choose_export)
        adopt = button(tr("Import…"), tr("Add a model that a study exported"), self._choose_import)
        buttons = row(self.activate, self.export, adopt)
        self.evaluate = button(
            tr("Evaluate"), tr("Measure it on the test patients"), self._evaluate
        )
        self.tune = button(tr("Tune…"), tr("Choose its threshold for a sensitivity"), self._tune)
        self.readers = button(tr("Readers…"), tr("Start or go on with a blinded study"), self._read)
        listed, self.evaluation = QWidget(), EvaluationView(session, evaluating)
        evidence = row(self.evaluate, self.tune, self.readers)
        column(listed, self.basis, self.table, buttons, evidence, self.summary, margin=4)
        column(self, listed, self.evaluation)
        self.evaluation.hide()
        evaluating.changed.connect(lambda: listed.setVisible(evaluating.model is None))
        evaluating.changed.connect(lambda: self.evaluation.setVisible(bool(evaluating.model)))
        session.contents_changed.connect(self._compare)

    @property
    def chosen(self) -> Model | None:
        models, line = self._session.contents.models[::-1], self.table.currentRow()
        return models[line] if 0 <= line < len(models) else None

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._compare()

    def export_to(self, file: Path | None) -> None:
        if file and (model := self.chosen) and (study := self._session.study):
            told = tr("Wrote {name} to {file}.", name=model.name, file=file)
            work = partial(export_model, study, file, model.name)
            self._lane.run(work, lambda _: self._session.told.emit(told))

    def import_from(self, file: Path) -> None:
        if study := self._session.study:
            self._lane.run(partial(import_model, study, file), lambda _: self._session.refresh())

    def _activate(self) -> None:
        if model := self.chosen:
            self._session.activate(model.name)

    def _evaluate(self) -> None:
        if model := self.chosen:
            self._evaluating.evaluate(model)

    def _tune(self) -> None:
        if model := self.chosen:
            TuneDialog(self, self._evaluating, model).open()

    def _read(self) -> None:
        if study := self._session.study:
            dialog = partial(ReadersDialog, self, self._session, self._reading)
            self._lane.run(partial(reader_studies, study), lambda studies: dialog(studies).open())

    def _choose_export(self) -> None:
        self.export_to(new_path(self, tr("model"), MODEL_SUFFIX))

    def _choose_import(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, tr("Import a model"), "", f"*{MODEL_SUFFIX}")
        if path:
            self.import_from(Path(path))

    def _compare(self) -> None:
        study, worker = self._session.study, self._result.worker
        asked = self._asked = object()
        self.comparison = None
        self._draw()

        def compare() -> ModelComparison | None:
            from octcadx.evaluation.model_comparison import compare_with  # slow to import

            if not (study and worker and asked is self._asked):
                return None
            return compare_with(study, lambda model, s: worker.predict(model, s.path, s.digest))

        def take(comparison: ModelComparison | None) -> None:
            if comparison and asked is self._asked:
                self.comparison = comparison
                self._draw()
                if comparison.failures:
                    self._session.told.emit("\n".join(comparison.failures))

        if self.isVisible() and self._session.contents.models:
            self._comparing.run(compare, take)

    def _draw(self) -> None:
        contents, comparison, rows = self._session.contents, self.comparison, []
        models = contents.models[::-1]
        for model in models:
            card = contents.cards.get(model.name)
            figures = comparison.figures.get(model.name, {}) if comparison else {}
            shares = (figures.get(key) for key in _FIGURES.values())
            about = (card.origin, f"{sum(card.fitted_labels.values()):,}") if card else ("", "")
            name = "● " * model.active + model.name
            rows.append((name, *about, *("–" if s is None else f"{s:.1%}" for s in shares)))
        line = self.table.currentRow() if len(rows) == self.table.rowCount() else 0
        active = [place for place, model in enumerate(models) if model.active]
        self.table.fill(
            (tr("Model"), tr("From"), tr("Labels"), *map(tr, _FIGURES)), rows, bold=active
        )
        self.table.setCurrentCell(max(line, 0), 0)
        waiting = (
            tr("Comparing on validation patients…") if models else tr("There is no model yet.")
        )
        self.basis.setText(comparison.summary if comparison else waiting)
        self._draw_chosen()

    def _draw_chosen(self) -> None:
        contents, model, words = self._session.contents, self.chosen, []
        self.activate.setEnabled(bool(model and not model.active and model.role != "pretrained"))
        self.export.setEnabled(model is not None)
        for control in (self.evaluate, self.tune):
            control.setEnabled(bool(model and model.role == "verdict"))
        if model and (card := contents.cards.get(model.name)):
            title = tr("{name} is active.", name=model.name) if model.active else f"{model.name}."
            words = [title, card.summary]
            words.append(self.comparison.remark(model.name) if self.comparison else "")
        elif model:
            words = [contents.faults[model.name]]
        self.summary.setText(" ".join(words))
