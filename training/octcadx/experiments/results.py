"""A comparison's figures over its folds or repeats, and tests of their differences."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import mean, stdev
from typing import Any

import numpy as np
from scipy.stats import ttest_ind, ttest_rel

from octcadx.evaluation.tables import NAMES
from octcadx.experiments.directory import ExperimentDir
from octcadx.experiments.grid import ExperimentGrid

HEADLINES = {"patches": ("accuracy", "auc"), "volumes": ("auc",), "segmentation": ("iou",)}
_ARM = ("task", "backbone", "fraction", "method", "hidden_share")


def summarise(grid: ExperimentGrid, bench: ExperimentDir) -> dict[str, Any]:
    """An arm is one setting's runs. What failed is counted, and is in no mean."""
    runs, arms = [], defaultdict(list)
    for cell in grid.cells:
        arm = cell.config.task, cell.config.backbone, cell.fraction, cell.method, cell.hidden_share
        outcome = dict(bench.outcome(cell) or {"error": ""})
        about = {"turn": cell.turn, "failed": outcome.pop("error", None) is not None}
        runs.append(dict(zip(_ARM, arm, strict=True)) | outcome | about)
        arms[arm].append(runs[-1])
    tests = [
        test
        for arm, own in arms.items()
        for other, baseline in arms.items()
        if other[:3] == arm[:3] and other[3] == grid.methods[0] and arm[3] != other[3]
        for test in _tests(own, baseline)
    ]
    for test, adjusted in zip(tests, holm([test["paired_p"] for test in tests]), strict=True):
        test["holm_p"] = adjusted
    return {
        "grid": grid.model_dump(
            mode="json", exclude={"pretrain": {"weights"}, "finetune": {"weights"}}
        ),
        "synthetic": any(run.get("synthetic") for run in runs),
        "left_out": bench.left_out,
        "runs": runs,
        "arms": [_arm(own) for own in arms.values()],
        "tests": tests,
    }


def weights_of(runs: Iterable[Mapping[str, Any]]) -> str:
    """What these runs, or their pre-trainings, started from."""

    def name(run: Mapping[str, Any]) -> str:
        # An earlier version's runs took any file for the published weights.
        known = run.get("weights", "unverified" if run["published"] else "random")
        return f"custom ({run['weights_sha256'][:8]})" if known == "custom" else str(known)

    return " or ".join(sorted(set(map(name, runs))))


def t_tests(one: Sequence[float], other: Sequence[float]) -> tuple[float | None, float | None]:
    """Two-sided p of the two-sample test, and of the paired one. With no spread there is none."""
    spread = len(one) > 1 and max(np.ptp(one), np.ptp(other)) > 1e-12
    paired = spread and np.ptp(np.subtract(one, other)) > 1e-12
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one side is constant
        return (
            float(ttest_ind(one, other).pvalue) if spread else None,
            float(ttest_rel(one, other).pvalue) if paired else None,
        )


def holm(ps: Sequence[float | None]) -> list[float | None]:
    """Adjusted for there being several tests."""
    known = sorted((p, place) for place, p in enumerate(ps) if p is not None)
    adjusted, highest = dict[int, float](), 0.0
    for rank, (p, place) in enumerate(known):
        adjusted[place] = highest = min(max(highest, (len(known) - rank) * p), 1)
    return [adjusted.get(place) for place in range(len(ps))]


def _arm(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    done, figures = [run for run in runs if not run["failed"]], {}
    for key in (*NAMES, "iou", "labels"):
        if any(key in run for run in done):
            values = [run[key] for run in done if run[key] is not None]
            spread = stdev(values) if len(values) > 1 else None
            figures[key] = {
                "mean": mean(values) if values else None,
                "sd": spread,
                "n": len(values),
            }
    about = {key: (done or runs)[0][key] for key in _ARM}
    about["weights"] = weights_of(done)
    return about | {"runs": len(done), "failed": len(runs) - len(done), "figures": figures}


def _tests(
    own: Sequence[dict[str, Any]], baseline: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    tests = []
    for key in HEADLINES[own[0]["task"]]:
        both = zip(own, baseline, strict=True)
        if pairs := [(a, b) for a, b in both if None not in (a.get(key), b.get(key))]:
            ours, theirs = ([run[key] for run in side] for side in zip(*pairs, strict=True))
            two_sample, paired = t_tests(ours, theirs)
            about = {name: pairs[0][0][name] for name in _ARM} | {"figure": key, "n": len(pairs)}
            found = {"difference": mean(ours) - mean(theirs), "against": baseline[0]["method"]}
            found["against_hidden_share"] = baseline[0]["hidden_share"]
            about["weights"], found["against_weights"] = map(weights_of, zip(*pairs, strict=True))
            tests.append(about | found | {"two_sample_p": two_sample, "paired_p": paired})
    return tests
