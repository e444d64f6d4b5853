"""Comparing, activating, tuning, importing and exporting the study's models."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import LatestRequest
from napari_octcadx.core.mode import Mode
from napari_octcadx.core.study_context import StudyContext
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.rule import VoterKind
from octcadx.exchange.model_files import export_model
from octcadx.jobs.client import ScoringWorker
from octcadx.language import tr
from octcadx.operations.import_model import import_model
from octcadx.study.models import Model
from octcadx.study.scans import Scan

if TYPE_CHECKING:
    from octcadx.evaluation.model_comparison import ModelComparison


class ModelsController(QObject):
    """Does what the Models tab asks, and compares the models whenever that tab is in front."""

    changed = Signal()

    def __init__(self, context: StudyContext) -> None:
        super().__init__(context)
        self.comparison: ModelComparison | None = None
        self._context, self._study, self._jobs = context, context.study, context.jobs
        self._request = LatestRequest(context.jobs.pool)
        for signal in (context.snapshot_changed, context.view.mode_changed):
            signal.connect(self._compare)

    def activate(self, model: Model) -> None:
        self._jobs.edits.run(partial(self._study.models.activate, model.name), self._refresh)

    def import_from(self, file: Path) -> None:
        self._jobs.imports.run(partial(import_model, self._study, file), self._refresh)

    def export_to(self, model: Model, file: Path) -> None:
        def work() -> None:
            export_model(self._study, file, model.name)
            self._jobs.notifier.tell(tr("Wrote {name} to {file}.", name=model.name, file=file))

        self._jobs.exports.run(work)

    def tune(self, model: Model, sensitivity: float, voter: VoterKind) -> None:
        study, notifier = self._study, self._jobs.notifier

        def work() -> None:
            from octcadx.evaluation.tuning import tune_with  # slow to import

            # Tuning has its own worker, so that it finishes even if the study is closed.
            with closing(ScoringWorker(study)) as scorer:
                predict = partial(_predict, scorer, model)
                tuned = tune_with(study, model, predict, sensitivity, voter, "", notifier.progress)
            notifier.tell(
                tr(
                    "Created the model '{name}'. To use it, select it and press Make active.",
                    name=tuned.model.name,
                ),
                *filter(None, [tuned.device_note]),
            )

        self._jobs.tuning.run(work, self._refresh)

    def _refresh(self, _: object) -> None:
        self._context.refresh()

    def _compare(self) -> None:
        def work() -> ModelComparison:
            from octcadx.evaluation.model_comparison import compare_with  # slow to import

            return compare_with(self._study, partial(_predict, self._context.scorer))

        def show(comparison: ModelComparison) -> None:
            self.comparison = comparison
            self.changed.emit()
            self._jobs.notifier.tell(*comparison.failures)

        self._request.cancel()
        self.comparison = None
        self.changed.emit()
        if self._context.view.mode is Mode.MODELS and self._context.snapshot.models:
            self._request.request(work, show)


def _predict(scorer: ScoringWorker, model: Model, scan: Scan) -> Prediction:
    return scorer.predict(model, scan.path, scan.digest)
