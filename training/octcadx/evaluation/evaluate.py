"""Evaluating, comparing and tuning a study's models, as calls that load them."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.rule import VoterKind
from octcadx.errors import UserError
from octcadx.evaluation.levels import Evaluation, begin_test, evaluate_with, heading
from octcadx.evaluation.model_comparison import ModelComparison, compare_with
from octcadx.evaluation.segmentation import segmentation_metrics
from octcadx.evaluation.tuning import TuningResult, tune_with
from octcadx.operations.score import StudyScorer, scorings
from octcadx.progress import ProgressCallback, no_progress
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study

_MUST_MATCH = ("classes", "risk_indices", "ready_cut", "window", "stride")


def evaluate(
    study: Study,
    model: str | None = None,
    progress: ProgressCallback = no_progress,
    external: Study | None = None,
    out: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """On its test patients, or on all of an `external` study's. Ready for JSON.

    `out` is a new folder for the report as HTML, CSV and JSON.
    """
    evaluation = evaluation_of(study, model, progress, external)
    if out:
        from octcadx.evaluation.report import write_evaluation  # matplotlib is slow to import

        write_evaluation(evaluation, Path(out), progress)
    return evaluation.report


def evaluation_of(
    study: Study, model: str | None, progress: ProgressCallback, external: Study | None = None
) -> Evaluation:
    only_segments = study.models.active("segmentation") and not study.models.active()
    chosen = study.models.get(model, "segmentation" if only_segments else "verdict")
    tested, scoring = external or study, StudyScorer(study, chosen)
    for name in _MUST_MATCH:
        if getattr(tested.settings, name) != getattr(study.settings, name):
            what = "high-risk classes" if name == "risk_indices" else name
            raise UserError(f"{tested.folder}: it and {study.folder} differ in their {what}.")
    if chosen.role != "segmentation":
        study.models.working_as("verdict", model)
        predict = partial(_predict, tested, scoring)
        return evaluate_with(tested, chosen, predict, progress, external is not None)
    masked = tested.masks.index()
    scans = [scan for scan in begin_test(tested, chosen, bool(external)) if scan.id in masked]
    if not scans:
        raise UserError(f"{tested.folder}: no test patient has a mask to evaluate on.")
    figures, failures = segmentation_metrics(tested, scoring, scans, progress)
    report = heading(chosen, scans, failures) | {
        "external": bool(external),
        "segmentation": figures,
    }
    return Evaluation(tested, report, [], failures)


def compare_models(study: Study, progress: ProgressCallback = no_progress) -> ModelComparison:
    """The models that classify patches, on the same validation patients."""
    loaded = scorings(study)
    return compare_with(study, lambda model, scan: _predict(study, loaded(model), scan), progress)


def tune(
    study: Study,
    sensitivity: float,
    model: str | None = None,
    voter: VoterKind = "cross",
    name: str = "",
    progress: ProgressCallback = no_progress,
) -> TuningResult:
    """A copy of a model, with the rule that finds this share of validation patients' lesions."""
    chosen: Model = study.models.working_as("verdict", model)
    predict = partial(_predict, study, StudyScorer(study, chosen))
    return tune_with(study, chosen, predict, sensitivity, voter, name, progress)


def _predict(source: Study, scoring: StudyScorer, scan: Scan) -> Prediction:
    """A stored prediction needs no file."""
    stored = scoring.study.models.prediction(scoring.model, scan.digest)
    return stored or scoring.predict(source.scans.read(scan))
