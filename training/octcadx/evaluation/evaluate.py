"""The Python API for evaluating, comparing and tuning models. It runs them in this process."""

import os
from functools import partial
from pathlib import Path

from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.rule import VoterKind
from octcadx.errors import UserError
from octcadx.evaluation.levels import Evaluation, evaluate_with
from octcadx.evaluation.model_comparison import ModelComparison, compare_with
from octcadx.evaluation.results import EvaluationReport
from octcadx.evaluation.segmentation import evaluate_segmenter
from octcadx.evaluation.tuning import TuningResult, tune_with
from octcadx.operations.score import StudyScorer, cached_scorers
from octcadx.operations.strips import StripScorer
from octcadx.progress import ProgressCallback, no_progress
from octcadx.study.scans import Scan
from octcadx.study.study import Study

_SETTINGS_THAT_MUST_MATCH = {
    "classes": "classes",
    "risk_indices": "high-risk classes",
    "ready_cut": "use of ready-cut patches",
    "window": "window",
    "stride": "stride",
}


def evaluate(
    study: Study,
    model: str | None = None,
    progress: ProgressCallback = no_progress,
    external: Study | None = None,
    out: str | os.PathLike[str] | None = None,
) -> EvaluationReport:
    """Measure a model on the study's test patients, who then stay in the test split for good.

    Args:
        model: A model's name. By default, the active model.
        external: Test on all the patients of this other study instead. It must have the same
            classes, window and stride.
        out: A new folder, to write the report into as HTML, CSV and JSON.

    Returns:
        A dict that is ready for JSON. `report["patch"]["accuracy"]` is one of its metrics.

    Raises:
        UserError: The model has seen one of the test scans, or there is nothing to test on.
    """
    evaluation = run_evaluation(study, model, progress, external)
    if out:
        from octcadx.evaluation.report import write_evaluation  # matplotlib is slow to import

        write_evaluation(evaluation, Path(out), progress)
    return evaluation.report


def run_evaluation(
    study: Study, model: str | None, progress: ProgressCallback, external: Study | None = None
) -> Evaluation:
    """Do the work of `evaluate`, and keep the patches and error messages as well as the report."""
    only_segments = study.models.active("segmentation") and not study.models.active()
    chosen = study.models.get(model, "segmentation" if only_segments else "verdict")
    test_study, scorer = external or study, StudyScorer(study, chosen)
    for name, title in _SETTINGS_THAT_MUST_MATCH.items():
        if getattr(test_study.settings, name) != getattr(study.settings, name):
            raise UserError(
                f"The studies {test_study.folder} and {study.folder} differ in their {title}, "
                "so a model of one cannot be tested on the other."
            )
    if chosen.role == "segmentation":
        return evaluate_segmenter(test_study, scorer, progress, external is not None)
    study.models.get_for_role("verdict", model)  # refuses a model that is only pre-trained
    predict = partial(_predict, test_study, scorer)
    predict_strip = StripScorer(test_study, chosen).predict
    return evaluate_with(test_study, chosen, predict, predict_strip, progress, external is not None)


def compare_models(study: Study, progress: ProgressCallback = no_progress) -> ModelComparison:
    """Measure the study's patch classifiers on the same validation patients.

    These are labelled training patients whom none of the compared models was trained on. The test
    patients are not used.
    """
    scorer_for = cached_scorers(study)
    return compare_with(study, lambda model, s: _predict(study, scorer_for(model), s), progress)


def tune(
    study: Study,
    sensitivity: float,
    model: str | None = None,
    voter: VoterKind = "cross",
    name: str = "",
    progress: ProgressCallback = no_progress,
) -> TuningResult:
    """Copy a model, with a voting rule that reaches a sensitivity on the validation patients.

    The copy is not made active. Tuning needs 3 high-risk and 3 low-risk training patients who have
    pathology and whom the model was not trained on.

    Args:
        sensitivity: The share of high-risk volumes to find, such as 0.95.
        model: The name of the model to copy. By default, the active model.
        voter: The voting rule that gives the verdict: "cross" or "trained".
        name: The name of the copy. By default, the model's name with the sensitivity added.
    """
    chosen = study.models.get_for_role("verdict", model)
    predict = partial(_predict, study, StudyScorer(study, chosen))
    return tune_with(study, chosen, predict, sensitivity, voter, name, progress)


def _predict(source: Study, scorer: StudyScorer, scan: Scan) -> Prediction:
    """The scan's file is read only if no prediction is stored."""
    stored = scorer.study.models.prediction(scorer.model, scan.digest)
    return stored or scorer.predict(source.scans.read(scan))
