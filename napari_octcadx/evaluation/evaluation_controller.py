"""A model's metrics on the test patients, and the patches behind its confusion matrix."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import LatestRequest
from napari_octcadx.core.study_context import StudyContext
from octcadx.diagnosis.prediction import Prediction
from octcadx.errors import describe_error
from octcadx.evaluation.cases import PatchCase
from octcadx.language import tr
from octcadx.progress import ProgressUpdate
from octcadx.study.models import Model
from octcadx.study.scans import Scan

if TYPE_CHECKING:
    from octcadx.evaluation.levels import Evaluation


class EvaluationController(QObject):
    """Evaluates one model. SciPy and matplotlib are slow to import, so the jobs import them."""

    changed = Signal()

    def __init__(self, context: StudyContext) -> None:
        super().__init__(context)
        self.result: Evaluation | None = None
        self.status = ""
        """The progress or the error, while there is no result."""
        self.cases: list[PatchCase] = []
        """The patches of the selected cell of the confusion matrix."""
        self.index = 0
        self._context, self._request = context, LatestRequest(context.jobs.pool)

    @property
    def model(self) -> Model | None:
        return self._context.evaluated_model

    def evaluate(self, model: Model) -> None:
        context = self._context

        def predict(scan: Scan) -> Prediction:
            if self.model is not model:  # scoring the other scans could take minutes
                raise CancelledError
            return context.scorer.predict(model, scan.path, scan.digest)

        def progress(update: ProgressUpdate) -> None:
            context.notifier.call_soon(partial(self._show_progress, update))

        def work() -> Evaluation:
            from octcadx.evaluation.levels import evaluate_with

            predict_strip = partial(context.scorer.predict_strip, model)
            return evaluate_with(context.study, model, predict, predict_strip, progress)

        self.close()
        context.evaluated_model = model
        self._show(None, tr("Scoring…"))
        self._request.request(work, self._show, lambda e: self._show(None, describe_error(e)))

    def close(self) -> None:
        self._request.cancel()
        self._context.evaluated_model, self.cases = None, []
        self._show(None)

    def open_cell(self, label: int, predicted: int) -> None:
        patches = self.result.patches if self.result else []
        self.cases = [
            case for case in patches if (case.label, case.predicted) == (label, predicted)
        ]
        self.index = 0
        self.step(0)

    def step(self, by: int) -> None:
        if self.cases:
            self.index = (self.index + by) % len(self.cases)
            self._context.go_to(self.cases[self.index].scan.id, self.cases[self.index].window)
        self.changed.emit()

    def write_report(self, then: Callable[[Path], object]) -> None:
        def write(result: Evaluation) -> Path:
            from octcadx.evaluation.document import new_report_folder
            from octcadx.evaluation.report import write_evaluation

            folder = new_report_folder(result.study.folder, "evaluation")
            return write_evaluation(result, folder, self._context.notifier.progress)

        if self.result:
            self._context.jobs.exports.run(partial(write, self.result), then)

    def _show_progress(self, update: ProgressUpdate) -> None:
        if self._request.busy and not self._context.jobs.closed:
            self._show(None, update.description)

    def _show(self, result: Evaluation | None, status: str = "") -> None:
        self.result, self.status = result, status
        self.changed.emit()
