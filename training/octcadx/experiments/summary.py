"""Summarises a comparison's runs over their folds or repeats, and tests the differences."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import mean, stdev
from typing import cast

import numpy as np
from scipy.stats import ttest_ind, ttest_rel

from octcadx.evaluation.tables import METRIC_TITLES
from octcadx.experiments.directory import ExperimentDir
from octcadx.experiments.grid import ExperimentGrid, Trial
from octcadx.experiments.results import (
    ArmResult,
    ArmTTests,
    ComparisonResults,
    ExperimentArm,
    MetricSummary,
    TrialMetric,
    TrialRecord,
)

MAIN_METRICS: dict[str, tuple[TrialMetric, ...]] = {
    "patches": ("accuracy", "auc"),
    "volumes": ("auc",),
    "segmentation": ("iou",),
}


def summarise(grid: ExperimentGrid, directory: ExperimentDir, is_stale: bool) -> ComparisonResults:
    """An arm is the runs of one setting. Failed runs are counted, but are in no mean."""
    runs, arms = [], defaultdict(list)
    for trial in grid.trials:
        runs.append(run := _trial_result(trial, directory))
        # Arms are compared with each other if their conditions are equal.
        conditions = trial.config.task, trial.config.backbone, trial.fraction
        arms[conditions, trial.method, trial.hidden_share].append(run)
    tests = [
        test
        for (conditions, method, _), arm in arms.items()
        for (other_conditions, other_method, _), baseline in arms.items()
        if other_conditions == conditions and other_method == grid.methods[0] != method
        for test in _difference_tests(arm, baseline)
    ]
    for test, adjusted in zip(tests, holm([test["paired_p"] for test in tests]), strict=True):
        test["holm_p"] = adjusted
    paths = {"pretrain": {"weights"}, "finetune": {"weights"}}
    return {
        "grid": grid.model_dump(mode="json", exclude=paths),
        "synthetic": any(run.get("synthetic") for run in runs),
        "left_out": directory.left_out,
        "runs": runs,
        "arms": [_arm_result(arm) for arm in arms.values()],
        "tests": tests,
        "behind": is_stale,
    }


def starting_weights(runs: Iterable[TrialRecord]) -> str:
    """Name the weights that these runs, or their pre-trainings, started from."""

    def name(run: TrialRecord) -> str:
        # An earlier version stored no `weights`, and did not verify the file.
        source = run.get("weights", "unverified" if run["published"] else "random")
        return f"custom ({str(run['weights_sha256'])[:8]})" if source == "custom" else source

    return " or ".join(sorted(set(map(name, runs))))


def t_tests(first: Sequence[float], second: Sequence[float]) -> tuple[float | None, float | None]:
    """Return the two-sided p of the two-sample and the paired test, or None with no variance."""
    varies = len(first) > 1 and max(np.ptp(first), np.ptp(second)) > 1e-12
    difference_varies = varies and np.ptp(np.subtract(first, second)) > 1e-12
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # if one is constant
        return (
            float(ttest_ind(first, second).pvalue) if varies else None,
            float(ttest_rel(first, second).pvalue) if difference_varies else None,
        )


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p values for multiple testing, by Holm's method."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted, highest = dict[int, float](), 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = highest = min(max(highest, (len(ranked) - rank) * p), 1)
    return [adjusted.get(index) for index in range(len(p_values))]


def _trial_result(trial: Trial, directory: ExperimentDir) -> TrialRecord:
    setting: ExperimentArm = {
        "task": trial.config.task or "patches",
        "backbone": trial.config.backbone,
        "fraction": trial.fraction,
        "method": trial.method,
        "hidden_share": trial.hidden_share,
    }
    outcome = directory.outcome(trial)
    measured = outcome if outcome and "error" not in outcome else {}
    result = {**setting, **measured, "turn": trial.replicate, "failed": not measured}
    return cast(TrialRecord, result)


def _setting(run: TrialRecord) -> ExperimentArm:
    return cast(ExperimentArm, {key: run.get(key) for key in ExperimentArm.__annotations__})


def _arm_result(runs: Sequence[TrialRecord]) -> ArmResult:
    finished, summaries = [run for run in runs if not run["failed"]], dict[str, MetricSummary]()
    for name in (*METRIC_TITLES, "iou", "labels"):
        if any(name in run for run in finished):
            values = [value for run in finished if isinstance(value := run.get(name), int | float)]
            summaries[name] = {
                "mean": mean(values) if values else None,
                "sd": stdev(values) if len(values) > 1 else None,
                "n": len(values),
            }
    return {
        **_setting((finished or runs)[0]),
        "weights": starting_weights(finished),
        "runs": len(finished),
        "failed": len(runs) - len(finished),
        "figures": summaries,
    }


def _difference_tests(
    arm: Sequence[TrialRecord], baseline: Sequence[TrialRecord]
) -> Iterator[ArmTTests]:
    for name in MAIN_METRICS[arm[0]["task"]]:
        pairs = [
            (run, other, value, other_value)
            for run, other in zip(arm, baseline, strict=True)
            if (value := run.get(name)) is not None and (other_value := other.get(name)) is not None
        ]
        if pairs:
            runs, others, values, other_values = zip(*pairs, strict=True)
            two_sample_p, paired_p = t_tests(values, other_values)
            yield {
                **_setting(runs[0]),
                "figure": name,
                "n": len(pairs),
                "weights": starting_weights(runs),
                "difference": mean(values) - mean(other_values),
                "against": baseline[0]["method"],
                "against_hidden_share": baseline[0]["hidden_share"],
                "against_weights": starting_weights(others),
                "two_sample_p": two_sample_p,
                "paired_p": paired_p,
                "holm_p": None,  # set once all the tests are known
            }
