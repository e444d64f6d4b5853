"""A model's figures for patches, volumes and patients, ready for JSON. They name no one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from octcadx.diagnosis.patient import OUTCOMES
from octcadx.diagnosis.vote import VERDICTS
from octcadx.errors import UserError
from octcadx.evaluation import metrics
from octcadx.evaluation.agreement import reader_metrics
from octcadx.evaluation.bootstrap import bootstrap_intervals
from octcadx.evaluation.cases import BinaryCase, PatchCase, Predict, ScoredCases, score_cases
from octcadx.evaluation.reader_study import reader_studies
from octcadx.language import tr
from octcadx.progress import ProgressCallback, no_progress
from octcadx.splits.leakage import PatientGroups, refuse_leaks
from octcadx.study.history import ActionKind
from octcadx.study.models import Model
from octcadx.study.patients import lock_test_patients
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study


@dataclass(frozen=True)
class Evaluation:
    study: Study
    """The one whose patients were tested."""
    report: dict[str, Any]
    patches: list[PatchCase]
    """The readable ones."""
    failures: dict[int, str]
    """By scan. They name files, so the report has only the scans' numbers."""


def begin_test(study: Study, model: Model, external: bool = False) -> list[Scan]:
    """The scans to test on. Every patient of an external study is a test patient."""
    refuse_leaks(study, model, all_are_tested=external)
    with study.database.transaction() as sql:
        study.database.record(sql, ActionKind.EVALUATE, model=None if external else model.id)
        lock_test_patients(sql)
    return [scan for scan in study.scans.all() if external or scan.split == "test"]


def heading(model: Model, scans: Sequence[Scan], failures: dict[int, str]) -> dict[str, Any]:
    return {
        "model": model.name,
        "synthetic": model.card.synthetic or any(scan.synthetic for scan in scans),
        "patients": len({scan.owner for scan in scans}),
        "failures": [f"scan {number} could not be scored" for number in failures],
    }


def evaluate_with(
    study: Study,
    model: Model,
    predict: Predict,
    progress: ProgressCallback = no_progress,
    external: bool = False,
) -> Evaluation:
    scans = {scan.id: scan for scan in begin_test(study, model, external)}
    # One whose scans have since left the test side is no longer a test.
    all_readings = reader_studies(study)
    readings = [r for r in all_readings if all(item.scan in scans for item in r.items)]
    read = {item.scan for one in readings if one.answers for item in one.items}
    scored = score_cases(study, model, list(scans.values()), predict, progress, also=read)
    settings, rule = study.settings, scored.judge.rule
    if not scored.predictions:
        words = tr("no test patient has a label or pathology to evaluate on.")
        raise UserError(f"{study.folder}: {words}")
    patches = scored.patches if model.card.task == "patches" else []
    volumes = [case for case in scored.volumes(rule) if not settings.is_patch(case.scan.frames)]
    patients, groups = scored.patients(rule), scored.groups

    def levels(site: str | None = None) -> dict[str, Any]:
        def wanted(scan: Scan) -> bool:
            return site in (None, scan.site or "")

        return {
            "patch": _patch_level(
                settings, [case for case in patches if wanted(case.scan)], groups
            ),
            "volume": _level([case for case in volumes if wanted(case.scan)], VERDICTS, groups),
            "patient": _level([case for case in patients if wanted(case.scan)], OUTCOMES, groups),
        }

    tested = [s for s in scans.values() if s in scored.predictions or s.id in scored.failures]
    sites = sorted({scan.site or "" for scan in tested})
    report = heading(model, tested, scored.failures) | levels()
    report |= {
        "external": external,
        "classes": list(settings.classes),
        "high_risk": [settings.classes[index] for index in settings.risk_indices],
        "rule": rule.model_dump(mode="json"),
        "sites": {site or "unknown": levels(site) for site in sites if len(sites) > 1},
        "reader_studies_left_out": [r.name for r in all_readings if r not in readings],
        "voters": _voters(scored),
        "reader_studies": [reader_metrics(r, scored, rule, scans) for r in readings if r.answers],
    }
    return Evaluation(study, report, [case for case in patches if case.readable], scored.failures)


def _patch_level(
    settings: Settings, patches: Sequence[PatchCase], groups: PatientGroups
) -> dict[str, Any]:
    read, risky = [case for case in patches if case.readable], settings.risk_indices
    labels = [case.label for case in read]
    shares = np.reshape([case.probabilities for case in read], (len(read), len(settings.classes)))
    high, risk = np.isin(labels, risky), shares[:, risky].sum(axis=1)
    owners, right = [groups[case.scan.id] for case in read], shares.argmax(axis=1) == labels
    lost = [case.label in risky for case in patches if not case.readable]
    return metrics.patch_metrics(labels, shares, risky) | {
        "unreadable": len(lost),
        "unreadable_high_risk": sum(lost),
        "bootstrap": bootstrap_intervals(
            owners, high, risk >= metrics.PATCH_THRESHOLD, risk, right
        ),
        "roc": metrics.roc_points(high, risk),
        "calibration": metrics.calibration(high, risk),
    }


def _level(
    cases: Sequence[BinaryCase], verdicts: Sequence[str], groups: PatientGroups
) -> dict[str, Any]:
    """Only `high-risk` counts as positive, so an inadequate scan of a lesion is a miss."""
    high, called = [case.high_risk for case in cases], [case.called for case in cases]
    score, counts = [case.score for case in cases], Counter(case[1:3] for case in cases)
    by_pathology = {
        name: {verdict: counts[truth, verdict] for verdict in verdicts}
        for name, truth in (("high-risk", True), ("low-risk", False))
    }
    gap = "inadequate" if "inadequate" in verdicts else "incomplete"
    return metrics.binary_metrics(high, called, score) | {
        gap: counts[True, gap] + counts[False, gap],
        "verdicts_by_pathology": by_pathology,
        "bootstrap": bootstrap_intervals(
            [groups[case.scan.id] for case in cases], high, called, score
        ),
        "roc": metrics.roc_points(high, score),
    }


def _voters(scored: ScoredCases) -> dict[str, Any]:
    """For a tuned model: the cross and the trained voter, on the same volumes."""
    if (rule := scored.judge.rule).trained is None:
        return {}
    rules = {kind: rule.model_copy(update={"voter": kind}) for kind in ("cross", "trained")}
    cases = {kind: scored.volumes(one) for kind, one in rules.items()}
    rights = ([case.called == case.high_risk for case in some] for some in cases.values())
    levels = {kind: _level(some, VERDICTS, scored.groups) for kind, some in cases.items()}
    return levels | {"mcnemar_p": metrics.mcnemar(*rights)}
