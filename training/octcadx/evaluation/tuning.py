"""Choosing a model's operating point, on validation patients only."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from octcadx.diagnosis.qualification import LesionCount, ModelQualification
from octcadx.diagnosis.rule import TrainedVoter, VoterKind, VotingRule, matrix_figures
from octcadx.errors import UserError
from octcadx.evaluation.cases import BinaryCase, Predict, ScoredCases, score_cases
from octcadx.evaluation.metrics import binary_metrics, mcnemar
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback
from octcadx.runs.config import FinetuneConfig
from octcadx.splits.leakage import (
    groups_trained_on,
    lock_splits,
    patient_groups,
    refuse_leaks,
    training_scans,
)
from octcadx.study.history import ActionKind
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study

_FEWEST_PATIENTS, _FOLDS, _MOST_VOLUMES_NEEDED = 3, 5, 3


@dataclass(frozen=True)
class TuningResult:
    model: Model
    figures: dict[str, Any]
    """On the patients that it was tuned on, so they flatter it."""


def tune_with(
    study: Study,
    model: Model,
    predict: Predict,
    sensitivity: float,
    voter: VoterKind,
    name: str,
    progress: ProgressCallback,
) -> TuningResult:
    if not 0 < sensitivity <= 1:
        raise UserError(tr("A sensitivity is a fraction, such as 0.95."))
    config = FinetuneConfig(name=name or f"{model.name[:80]}-sens{100 * sensitivity:g}")
    refuse_leaks(study, model)
    scored = score_cases(study, model, _validation_scans(study, model), predict, progress)
    if scored.failures:  # it would take them for missed lesions, and lower the threshold
        raise UserError(next(iter(scored.failures.values())))
    volumes = scored.volumes(study.settings.rule)
    _require_enough(scored, volumes)
    high = np.array([case.high_risk for case in volumes])

    levels = np.array([case.score for case in volumes])
    trained, chances = _train_voter(scored, volumes, sensitivity)
    chosen = {"threshold": cut_for(sensitivity, levels, high), "voter": voter, "trained": trained}
    rule = _with_patient_rule(scored, study.settings.rule.model_copy(update=chosen), sensitivity)
    calls = {"cross": levels >= rule.threshold, "trained": chances >= trained.threshold}
    patients = scored.patients(rule)
    figures = {
        "cross": binary_metrics(high, calls["cross"], levels),
        "trained": binary_metrics(high, calls["trained"], chances),
        "mcnemar_p": mcnemar(*((called == high).tolist() for called in calls.values())),
        "patient": binary_metrics([x.high_risk for x in patients], [x.called for x in patients]),
    }

    lock_splits(study, ActionKind.TUNE)
    seen = model.card.seen.plus(scored.predictions, ())
    changes: dict[str, Any] = {"rule": rule, "seen": seen, "parent": model.name}
    if lesions := _lesions_found(scored, rule):
        changes["lesions"] = lesions
    card = model.card.model_copy(update=changes)
    copy = study.models.adopt(config, card, model.read_weights())
    study.models.share_predictions(model, copy)
    return TuningResult(copy, figures)


def cut_for(sensitivity: float, scores: NDArray[np.float64], high: NDArray[np.bool_]) -> float:
    """It finds this share with the fewest false alarms, and any more that cost none."""
    needed = math.ceil(sensitivity * high.sum() - 1e-9)
    last = np.sort(scores[high])[-needed]
    if last <= 0:
        words = tr_noop(
            "Too many lesions' volumes are unreadable for a sensitivity of {share:.0%}."
        )
        raise UserError(tr(words, share=sensitivity))
    healthy = scores[~high & (scores < last)].max(initial=0)
    return float(healthy + scores[scores > healthy].min()) / 2


def _lesions_found(scored: ScoredCases, rule: VotingRule) -> dict[str, LesionCount]:
    """Among the readable volumes that have a lesion. Nothing, if they are too few to tell by."""
    lesions, high_risk = defaultdict(list), scored.settings.high_risk_classes
    for scan in scored.truth:
        found = scored.finding(scan, rule)
        if scan.pathology in high_risk and found.verdict != "inadequate":
            missed = found.verdict == "low-risk" or found.only_in_doubt
            lesions[scan.pathology].append(not missed)
    counts = {name: LesionCount(found=sum(x), total=len(x)) for name, x in lesions.items()}
    shortfall = ModelQualification(high_risk, counts).shortfall(high_risk)
    return {} if shortfall and shortfall.cause == "unchecked" else counts


def _validation_scans(study: Study, model: Model) -> list[Scan]:
    """Training patients whose labels the model has not fitted."""
    scans, groups = study.scans.all(), patient_groups(study)
    spent = groups_trained_on(study, model.card.seen, groups)
    return [scan for scan in training_scans(study, scans) if groups[scan.id] not in spent]


def _require_enough(scored: ScoredCases, volumes: Sequence[BinaryCase]) -> None:
    readable = [case for case in volumes if not np.isnan(scored.risk(case.scan)).all()]
    high, low = (
        len({scored.groups[c.scan.id] for c in readable if c.high_risk == x}) for x in (True, False)
    )
    if min(high, low) < _FEWEST_PATIENTS:
        words = tr_noop(
            "Tuning needs the pathology of {n} high-risk and {n} low-risk training patients whom "
            "the model has not fitted. There are {high} and {low}."
        )
        raise UserError(tr(words, n=_FEWEST_PATIENTS, high=high, low=low))


def _train_voter(
    scored: ScoredCases, volumes: Sequence[BinaryCase], sensitivity: float
) -> tuple[TrainedVoter, NDArray[np.float64]]:
    """With each volume's score from a voter that has not seen its patient."""
    risks = [scored.risk(case.scan) for case in volumes]
    readable = np.array([not np.isnan(risk).all() for risk in risks])
    high = np.array([case.high_risk for case in volumes])
    given = np.array([matrix_figures(risk) for risk in risks])[readable], high[readable]
    owners = np.array([scored.groups[case.scan.id] for case in volumes])[readable]
    learner, chances = (
        LogisticRegression(alpha=0.1, class_weight="balanced"),
        np.zeros(len(volumes)),
    )
    folds = StratifiedGroupKFold(min(_FOLDS, *np.bincount(given[1])))
    unseen = cross_val_predict(learner, *given, groups=owners, cv=folds, method="predict_proba")
    chances[readable] = unseen[:, 1]
    learner.fit(*given)
    fitted = {"weights": learner.coef_[0].tolist(), "bias": learner.intercept_[0]}
    return TrainedVoter(**fitted, threshold=cut_for(sensitivity, chances, high)), chances


def _with_patient_rule(scored: ScoredCases, rule: VotingRule, sensitivity: float) -> VotingRule:
    """More volumes are asked for only where that spares a healthy patient, and finds enough."""
    best, fewest_alarms = rule, math.inf
    for needed in range(1, _MOST_VOLUMES_NEEDED + 1):
        tried = rule.model_copy(update={"volumes_needed": needed})
        cases = scored.patients(tried)
        found = np.mean([case.called for case in cases if case.high_risk])
        alarms = sum(case.called for case in cases if not case.high_risk)
        if needed == 1 or (found >= sensitivity and alarms < fewest_alarms):
            best, fewest_alarms = tried, alarms
    return best
