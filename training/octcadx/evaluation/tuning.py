"""Chooses a model's operating point, on validation patients only."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from octcadx.diagnosis.new_device import latest_new_device
from octcadx.diagnosis.qualification import MIN_LESIONS, LesionCount, ModelQualification
from octcadx.diagnosis.rule import TrainedVoter, VoterKind, VotingRule, matrix_features
from octcadx.errors import UserError, parse_options
from octcadx.evaluation.cases import BinaryCase, Predict, ScoredCases, score_cases
from octcadx.evaluation.metrics import binary_metrics, mcnemar
from octcadx.evaluation.results import Metrics, VoterComparison
from octcadx.imaging.appearance import AppearanceFeatures, Devices
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback
from octcadx.runs.config import FinetuneConfig
from octcadx.splits.leakage import (
    lock_splits,
    patient_groups,
    require_no_leakage,
    training_scans,
)
from octcadx.splits.out_of_fold import unbiased_scans
from octcadx.study.history import ActionKind
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study

_MIN_PATIENTS, _FOLDS, _MAX_VOLUMES_NEEDED = 3, 5, 3


class TunedValidationMetrics(VoterComparison):
    """Both voters' metrics on the validation volumes, and the tuned rule's on their patients."""

    patient: Metrics


@dataclass(frozen=True)
class TuningResult:
    """What `tune` returns."""

    model: Model
    """The tuned copy, which is not active."""
    metrics: TunedValidationMetrics
    """These are optimistic, since they come from the patients that the model was tuned on."""
    device_note: str = ""
    """Whether the model was checked on a new device. Empty if no scan comes from one."""


def tune_with(
    study: Study,
    model: Model,
    predict: Predict,
    sensitivity: float,
    voter: VoterKind,
    name: str,
    progress: ProgressCallback,
) -> TuningResult:
    """Do the work of `tune`. `predict` runs the model, in this process or in a worker."""
    if not 0 < sensitivity <= 1:
        raise UserError(tr("The sensitivity must be above 0 and at most 1, such as 0.95."))
    if voter not in get_args(VoterKind):
        raise UserError(tr("The voter must be 'cross' or 'trained'."))
    name = name or f"{model.name[:80]}-sens{100 * sensitivity:g}"
    config = parse_options(FinetuneConfig, {"name": name})
    require_no_leakage(study, model)
    unbiased = unbiased_scans(study, model, patient_groups(study))
    scans = [scan for scan in training_scans(study, study.scans.all()) if scan in unbiased]
    predict = partial(unbiased.predict, by_model=predict)
    scored = score_cases(study, model, scans, predict, progress)
    if scored.failures:  # they would count as missed lesions, and lower the threshold
        raise UserError(next(iter(scored.failures.values())))
    device, local = _new_device(scored, model.card.checked_devices)
    of_device = scored.only(local)
    # Without enough of its own lesions, a device must not borrow the evidence of the others.
    on_device = not _too_few_patients(of_device) and bool(
        _lesions_found(of_device, study.settings.rule)
    )
    scored = of_device if on_device else scored
    if reason := _too_few_patients(scored):
        raise UserError(reason)
    volumes = scored.volumes(study.settings.rule)
    high = np.array([case.high_risk for case in volumes])

    cross_scores = np.array([case.score for case in volumes])
    trained, voter_scores = _train_voter(scored, volumes, sensitivity)
    chosen = {
        "threshold": threshold_for_sensitivity(sensitivity, cross_scores, high),
        "voter": voter,
        "trained": trained,
    }
    rule = _with_patient_rule(scored, study.settings.rule.model_copy(update=chosen), sensitivity)
    predicted = {
        "cross": cross_scores >= rule.threshold,
        "trained": voter_scores >= trained.threshold,
    }
    patients = scored.patients(rule)
    metrics: TunedValidationMetrics = {
        "cross": binary_metrics(high, predicted["cross"], cross_scores),
        "trained": binary_metrics(high, predicted["trained"], voter_scores),
        "mcnemar_p": mcnemar(*((flags == high).tolist() for flags in predicted.values())),
        "patient": binary_metrics([x.high_risk for x in patients], [x.predicted for x in patients]),
    }

    lock_splits(study, ActionKind.TUNE)
    seen = model.card.seen.with_scans(scored.predictions, ())
    changes: dict[str, object] = {"rule": rule, "seen": seen, "parent": model.name}
    lesions, high_risk = _lesions_found(scored, rule), study.settings.high_risk_classes
    passed = ModelQualification(high_risk, lesions).limitation(high_risk) is None
    before = model.card.qualification.limitation(high_risk)
    if on_device and passed and device is not None:
        changes["checked_devices"] = (*model.card.checked_devices, tuple(device.tolist()))
    # One device's lesions do not undo a failure on the others, and do not cause one.
    if lesions and (not on_device or (passed and not (before and before.cause == "missed"))):
        changes["lesions"] = lesions
    card = model.card.model_copy(update=changes)
    copy = study.models.add_finished(config, card, model.read_weights(), model.read_out_of_fold())
    if card.checked_devices == model.card.checked_devices:  # predictions say what is unfamiliar
        study.models.copy_predictions(model, copy)
    return TuningResult(copy, metrics, _device_note(on_device, passed) if local else "")


def threshold_for_sensitivity(
    sensitivity: float, scores: NDArray[np.float64], high: NDArray[np.bool_]
) -> float:
    """Return the threshold that reaches a sensitivity with the fewest false positives.

    The threshold is then lowered as far as it can be without adding a false positive.
    """
    needed = math.ceil(sensitivity * high.sum() - 1e-9)
    lowest_needed = np.sort(scores[high])[-needed]
    if lowest_needed <= 0:
        message = tr_noop(
            "A sensitivity of {share:.0%} cannot be reached, because too many high-risk volumes "
            "are unreadable. Choose a lower sensitivity."
        )
        raise UserError(tr(message, share=sensitivity))
    true_negative = scores[~high & (scores < lowest_needed)].max(initial=0)
    return float(true_negative + scores[scores > true_negative].min()) / 2


def _lesions_found(scored: ScoredCases, rule: VotingRule) -> dict[str, LesionCount]:
    """Count the lesions found in readable volumes, by class. Empty if there are too few."""
    lesions, high_risk = defaultdict(list), scored.settings.high_risk_classes
    for scan, diagnosis in scored.truth.items():
        finding = scored.finding(scan, rule)
        if diagnosis in high_risk and finding.verdict != "inadequate":
            missed = finding.verdict == "low-risk" or finding.only_in_doubt
            lesions[diagnosis].append(not missed)
    counts = {name: LesionCount(found=sum(x), total=len(x)) for name, x in lesions.items()}
    shortfall = ModelQualification(high_risk, counts).limitation(high_risk)
    return {} if shortfall and shortfall.cause == "unchecked" else counts


def _new_device(
    scored: ScoredCases, checked: Devices
) -> tuple[AppearanceFeatures | None, set[Scan]]:
    """The offset of a device that the model has not been checked on, and the scans from it."""
    scans = sorted(scored.predictions, key=lambda scan: scan.id)
    offset, members = latest_new_device(
        [(scored.groups[scan.id], scored.predictions[scan].offset) for scan in scans], checked
    )
    return offset, set(compress(scans, members))


def _device_note(has_enough_scans: bool, passed: bool) -> str:
    if has_enough_scans and passed:
        return tr("The model was tuned and checked on the scans from the new device alone.")
    if has_enough_scans:
        return tr(
            "The model missed too many lesions on the new device, so it stays unchecked there. "
            "Choose a higher sensitivity, or label patches from that device and fine-tune."
        )
    message = tr_noop(
        "Some scans come from a new device, but they are too few to check the model on it. The "
        "check needs pathology for {n} low-risk patients, and for {lesions} high-risk volumes "
        "of {n} patients that include every high-risk class."
    )
    return tr(message, n=_MIN_PATIENTS, lesions=MIN_LESIONS)


def _too_few_patients(scored: ScoredCases) -> str | None:
    volumes = scored.volumes(scored.settings.rule)
    readable = [case for case in volumes if not np.isnan(scored.risk(case.scan)).all()]
    high, low = (
        len({scored.groups[c.scan.id] for c in readable if c.high_risk == x}) for x in (True, False)
    )
    if min(high, low) < _MIN_PATIENTS:
        message = tr_noop(
            "Tuning needs pathology results for {n} high-risk and {n} low-risk "
            "patients. Test patients do not count, and neither do patients that this model"
            " cannot be validated on. The study has {high} high-risk and {low} low-risk. Add "
            "pathology for more patients."
        )
        return tr(message, n=_MIN_PATIENTS, high=high, low=low)
    return None


def _train_voter(
    scored: ScoredCases, volumes: Sequence[BinaryCase], sensitivity: float
) -> tuple[TrainedVoter, NDArray[np.float64]]:
    """Return the voter, and each volume's score from cross-validation over patients."""
    risks = [scored.risk(case.scan) for case in volumes]
    readable = np.array([not np.isnan(risk).all() for risk in risks])
    high = np.array([case.high_risk for case in volumes])
    features, targets = (
        np.array([matrix_features(risk) for risk in risks])[readable],
        high[readable],
    )
    groups = np.array([scored.groups[case.scan.id] for case in volumes])[readable]
    regression = LogisticRegression(alpha=0.1, class_weight="balanced")
    folds = StratifiedGroupKFold(min(_FOLDS, *np.bincount(targets)))
    scores = np.zeros(len(volumes))
    scores[readable] = cross_val_predict(
        regression, features, targets, groups=groups, cv=folds, method="predict_proba"
    )[:, 1]
    regression.fit(features, targets)
    weights, bias = regression.coef_[0].tolist(), regression.intercept_[0]
    threshold = threshold_for_sensitivity(sensitivity, scores, high)
    return TrainedVoter(weights=weights, bias=bias, threshold=threshold), scores


def _with_patient_rule(scored: ScoredCases, rule: VotingRule, sensitivity: float) -> VotingRule:
    """Require more high-risk volumes only if that avoids false alarms and keeps the sensitivity."""
    best, fewest_alarms = rule, math.inf
    for needed in range(1, _MAX_VOLUMES_NEEDED + 1):
        candidate = rule.model_copy(update={"volumes_needed": needed})
        cases = scored.patients(candidate)
        found = np.mean([case.predicted for case in cases if case.high_risk])
        alarms = sum(case.predicted for case in cases if not case.high_risk)
        if needed == 1 or (found >= sensitivity and alarms < fewest_alarms):
            best, fewest_alarms = candidate, alarms
    return best
