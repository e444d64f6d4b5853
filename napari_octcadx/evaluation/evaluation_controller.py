"""A model's test figures, and the patches behind each cell of its confusion matrix."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.session import Session
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.rule import VoterKind
from octcadx.errors import UserError
from octcadx.evaluation.cases import PatchCase
from octcadx.jobs.client import ScoringWorker
from octcadx.language import tr
from octcadx.progress import ProgressUpdate
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study

if TYPE_CHECKING:
    from octcadx.evaluation.levels import Evaluation


class EvaluationController(QObject):
    """SciPy's statistics and matplotlib are slow to import, so the lane imports them."""

    changed = Signal()
    stepped = Signal(object)

    def __init__(self, session: Session, result: PredictionController) -> None:
        super().__init__(session)
        self.model: Model | None = None
        self.evaluation: Evaluation | None = None
        self.fault: str | None = None
        self.chosen: list[PatchCase] = []
        """Those of the cell that she has clicked."""
        self.place = 0
        self._session, self._result = session, result
        self._lane = SerialExecutor(self, session.told.emit)
        session.study_changed.connect(self.close)

    def evaluate(self, model: Model) -> None:
        def work(study: Study, worker: ScoringWorker) -> Evaluation:
            from octcadx.evaluation.levels import evaluate_with

            return evaluate_with(
                study, model, partial(self._while_wanted, worker, model), self._report
            )

        def take(evaluation: Evaluation | None, fault: str | None = None) -> None:
            if self.model is model:
                self.evaluation, self.fault = evaluation, fault
                self.changed.emit()

        if (study := self._session.study) and (worker := self._result.worker):
            self.model, self.evaluation, self.fault, self.chosen = model, None, None, []
            self.changed.emit()
            self._lane.run(partial(work, study, worker), take, partial(take, None))

    def close(self) -> None:
        self.model, self.evaluation, self.chosen = None, None, []
        self.changed.emit()

    def open_cell(self, label: int, called: int) -> None:
        patches = self.evaluation.patches if self.evaluation else []
        self.chosen = [case for case in patches if (case.label, case.called) == (label, called)]
        self.place = 0
        self.step(0)

    def step(self, by: int) -> None:
        if self.chosen:
            self.place = (self.place + by) % len(self.chosen)
            self._session.go_to(self.chosen[self.place].scan.id, self.chosen[self.place].window)
        self.changed.emit()

    def write_report(self, then: Callable[[Path], object]) -> None:
        def write(evaluation: Evaluation) -> Path:
            from octcadx.evaluation.document import new_report_folder
            from octcadx.evaluation.report import write_evaluation

            folder = new_report_folder(evaluation.study.folder, "evaluation")
            return write_evaluation(evaluation, folder, self._session.report)

        if self.evaluation:
            self._lane.run(partial(write, self.evaluation), then)

    def tune(self, model: Model, sensitivity: float, voter: VoterKind) -> None:
        def work(study: Study) -> Model:
            from octcadx.evaluation.tuning import tune_with

            # Its own worker, since the window's follows her to the next study that she opens.
            with closing(ScoringWorker(study)) as worker:
                predict, report = partial(_predict, worker, model), self._session.report
                return tune_with(study, model, predict, sensitivity, voter, "", report).model

        def tell(tuned: Model) -> None:
            self._session.told.emit(tr("Made '{name}', which is not active.", name=tuned.name))
            self._session.refresh()

        if study := self._session.study:
            self._lane.run(partial(work, study), tell)

    def _while_wanted(self, worker: ScoringWorker, model: Model, scan: Scan) -> Prediction:
        if self.model is not model:
            raise UserError(tr("The study is closed."))
        return _predict(worker, model, scan)

    def _report(self, step: ProgressUpdate) -> None:
        with suppress(RuntimeError):  # the panel has been closed
            self.stepped.emit(step)


def _predict(worker: ScoringWorker, model: Model, scan: Scan) -> Prediction:
    return worker.predict(model, scan.path, scan.digest)
