"""Evaluates a classifier at three levels: patches, volumes and patients."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from octcadx.diagnosis.patient import PATIENT_RESULTS
from octcadx.diagnosis.vote import VERDICTS
from octcadx.errors import UserError
from octcadx.evaluation import metrics
from octcadx.evaluation.agreement import reader_study_report
from octcadx.evaluation.bootstrap import bootstrap_intervals
from octcadx.evaluation.cases import BinaryCase, PatchCase, Predict, ScoredCases, score_cases
from octcadx.evaluation.reader_study import reader_studies
from octcadx.evaluation.results import (
    EvaluationReport,
    MetricsByLevel,
    PatchMetrics,
    VerdictMetrics,
    VoterComparison,
)
from octcadx.evaluation.windows import PredictStrip
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress
from octcadx.splits.leakage import PatientGroups, require_no_leakage
from octcadx.study.history import ActionKind
from octcadx.study.models import Model
from octcadx.study.patients import lock_test_patients
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study


@dataclass(frozen=True)
class Evaluation:
    """An evaluation's report, with the details that identify scans and so stay out of it."""

    study: Study
    """The study whose patients were tested."""
    report: EvaluationReport
    patches: list[PatchCase]
    """The labelled patches that the model could read."""
    failures: dict[int, str]
    """Why each scan could not be scored, by scan id. These messages name files."""


def begin_evaluation(study: Study, model: Model, external: bool) -> list[Scan]:
    """Check for leakage, lock the test split, and return the scans to test on.

    Every patient of an external study is a test patient.
    """
    require_no_leakage(study, model, all_are_tested=external)
    with study.database.transaction() as sql:
        study.database.record(sql, ActionKind.EVALUATE, model=None if external else model.id)
        lock_test_patients(sql)
    return [scan for scan in study.scans.all() if external or scan.split == "test"]


def report_header(
    model: Model, scans: Sequence[Scan], failures: Mapping[int, str], external: bool
) -> EvaluationReport:
    return {
        "model": model.name,
        "synthetic": model.card.synthetic or any(scan.synthetic for scan in scans),
        "patients": len({scan.patient_or_digest for scan in scans}),
        "failures": [f"scan {scan_id} could not be scored" for scan_id in failures],
        "external": external,
    }


def evaluate_with(
    study: Study,
    model: Model,
    predict: Predict,
    predict_strip: PredictStrip,
    progress: ProgressCallback = no_progress,
    external: bool = False,
) -> Evaluation:
    """Evaluate a classifier. The two functions run it, in this process or in a worker."""
    scans = {scan.id: scan for scan in begin_evaluation(study, model, external)}
    all_reader_studies = reader_studies(study)
    # A reader study is no longer a test once any of its scans has left the test split.
    valid = [r for r in all_reader_studies if all(item.scan in scans for item in r.items)]
    answered = [reader_study for reader_study in valid if reader_study.answers]
    readers_scans = {item.scan for reader_study in answered for item in reader_study.items}
    scored = score_cases(
        study, model, list(scans.values()), predict, progress, readers_scans, predict_strip
    )
    settings, rule, groups = study.settings, scored.policy.rule, scored.groups
    if not scored.predictions:
        message = tr_noop(
            "{folder}: no test patient has a label or pathology to evaluate on. "
            "Label patches of test patients, or enter their pathology."
        )
        raise UserError(tr(message, folder=study.folder))
    patches = scored.patches if model.card.task == "patches" else []
    volumes = [case for case in scored.volumes(rule) if not settings.is_patch(case.scan.frames)]
    patients = scored.patients(rule)

    def levels(site: str | None = None) -> MetricsByLevel:
        def at_site[Case: (PatchCase, BinaryCase)](cases: list[Case]) -> list[Case]:
            return [case for case in cases if site in (None, case.scan.site or "")]

        return {
            "patch": _patch_level(settings, at_site(patches), groups),
            "volume": _verdict_level(at_site(volumes), VERDICTS, groups),
            "patient": _verdict_level(at_site(patients), PATIENT_RESULTS, groups),
        }

    tested = [s for s in scans.values() if s in scored.predictions or s.id in scored.failures]
    sites = sorted({scan.site or "" for scan in tested})
    report: EvaluationReport = {
        **report_header(model, tested, scored.failures, external),
        **levels(),
        "classes": list(settings.classes),
        "high_risk": settings.high_risk_classes,
        "rule": rule.model_dump(mode="json"),
        "sites": {site or "unknown": levels(site) for site in sites if len(sites) > 1},
        "reader_studies_left_out": [r.name for r in all_reader_studies if r not in valid],
        "voters": _compare_voters(scored),
        "reader_studies": [reader_study_report(r, scored, rule, scans) for r in answered],
    }
    return Evaluation(study, report, [case for case in patches if case.readable], scored.failures)


def _patch_level(
    settings: Settings, patches: Sequence[PatchCase], groups: PatientGroups
) -> PatchMetrics:
    readable, high_risk = [case for case in patches if case.readable], settings.risk_indices
    labels, shape = [case.label for case in readable], (-1, len(settings.classes))
    probabilities = np.reshape([case.probabilities for case in readable], shape)
    high, risk = np.isin(labels, high_risk), probabilities[:, high_risk].sum(axis=1)
    predicted, correct = risk >= metrics.PATCH_THRESHOLD, probabilities.argmax(axis=1) == labels
    patients = [groups[case.scan.id] for case in readable]
    unreadable = [case for case in patches if not case.readable]
    return {
        **metrics.patch_metrics(labels, probabilities, high_risk),
        "unreadable": len(unreadable),
        "unreadable_high_risk": sum(case.label in high_risk for case in unreadable),
        "bootstrap": bootstrap_intervals(patients, high, predicted, risk, correct),
        "roc": metrics.roc_points(high, risk),
        "calibration": metrics.calibration(high, risk),
    }


def _verdict_level(
    cases: Sequence[BinaryCase], verdicts: Sequence[str], groups: PatientGroups
) -> VerdictMetrics:
    """Only `high-risk` counts as positive, so an inadequate scan of a lesion is a miss."""
    high, predicted = [case.high_risk for case in cases], [case.predicted for case in cases]
    scores, patients = [case.score for case in cases], [groups[case.scan.id] for case in cases]
    counts = Counter((case.high_risk, case.verdict) for case in cases)
    undecided = "inadequate" if "inadequate" in verdicts else "incomplete"
    level = {
        **metrics.binary_metrics(high, predicted, scores),
        undecided: counts[True, undecided] + counts[False, undecided],
        "verdicts_by_pathology": {
            pathology: {verdict: counts[is_high, verdict] for verdict in verdicts}
            for pathology, is_high in (("high-risk", True), ("low-risk", False))
        },
        "bootstrap": bootstrap_intervals(patients, high, predicted, scores),
        "roc": metrics.roc_points(high, scores),
    }
    return cast(VerdictMetrics, level)


def _compare_voters(scored: ScoredCases) -> VoterComparison:
    if (rule := scored.policy.rule).trained is None:
        return {}
    cross = scored.volumes(rule.model_copy(update={"voter": "cross"}))
    trained = scored.volumes(rule.model_copy(update={"voter": "trained"}))
    correct = ([case.predicted == case.high_risk for case in cases] for cases in (cross, trained))
    return {
        "cross": _verdict_level(cross, VERDICTS, scored.groups),
        "trained": _verdict_level(trained, VERDICTS, scored.groups),
        "mcnemar_p": metrics.mcnemar(*correct),
    }
