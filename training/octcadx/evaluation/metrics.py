"""The basic figures, as fractions. One that is undefined is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve

from octcadx.study.settings import Settings

PATCH_THRESHOLD = 0.5
"""The risk from which a patch counts as called high-risk."""


def proportions(**counts: tuple[int, int]) -> dict[str, Any]:
    """Each (hits, trials) as a fraction, with its exact Clopper-Pearson 95% interval."""
    figures: dict[str, Any] = {name: k / n if n else None for name, (k, n) in counts.items()}
    figures["intervals"] = {
        name: [float(end) for end in binomtest(k, n).proportion_ci(method="exact")] if n else None
        for name, (k, n) in counts.items()
    }
    return figures


def binary_ratios[Count: (int, NDArray[np.float64])](
    tp: Count, fn: Count, tn: Count, fp: Count
) -> dict[str, tuple[Count, Count]]:
    """Each figure's hits and trials."""
    return {
        "two_way_accuracy": (tp + tn, tp + fn + tn + fp),
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "ppv": (tp, tp + fp),
        "npv": (tn, tn + fn),
    }


def outcomes(truth: ArrayLike, called: ArrayLike) -> NDArray[np.bool_]:
    """(4, cases): whether each is a TP, FN, TN or FP."""
    high, flagged = np.asarray(truth, bool), np.asarray(called, bool)
    return np.array([high & flagged, high & ~flagged, ~high & ~flagged, ~high & flagged])


def binary_metrics(
    truth: ArrayLike, called: ArrayLike, score: ArrayLike | None = None, right: int | None = None
) -> dict[str, Any]:
    """`right` is how many got their very class, where there are classes."""
    tp, fn, tn, fp = outcomes(truth, called).sum(axis=1).tolist()
    count, ratios = tp + fn + tn + fp, binary_ratios(tp, fn, tn, fp)
    has_auc = score is not None and tp + fn and tn + fp
    return {
        "count": count,
        **proportions(**({} if right is None else {"accuracy": (right, count)}), **ratios),
        "auc": float(roc_auc_score(truth, score)) if has_auc else None,
        "two_way_confusion": [[tn, fp], [fn, tp]],
    }


def confusion_counts(truth: ArrayLike, called: ArrayLike, classes: int) -> NDArray[np.int_]:
    confusion = np.zeros((classes, classes), int)
    np.add.at(confusion, (np.asarray(truth, int), np.asarray(called, int)), 1)
    return confusion


def patch_metrics(
    truth: Sequence[int], probabilities: np.ndarray, high_risk: Sequence[int]
) -> dict[str, Any]:
    """For (patches, classes) probabilities."""
    confusion = confusion_counts(truth, probabilities.argmax(axis=1), probabilities.shape[1])
    risk, right = probabilities[:, high_risk].sum(axis=1), int(confusion.trace())
    figures = binary_metrics(np.isin(truth, high_risk), risk >= PATCH_THRESHOLD, risk, right)
    return figures | {"confusion": confusion.tolist()}


def label_metrics(settings: Settings, scored: Sequence[tuple[str, np.ndarray]]) -> dict[str, Any]:
    """`patch_metrics` for labels, each with its patch's probabilities. NaN ones are left out."""
    readable = [(answer, row) for answer, row in scored if not np.isnan(row).any()]
    truth = [settings.classes.index(answer) for answer, _ in readable]
    probabilities = np.reshape([row for _, row in readable], (len(truth), len(settings.classes)))
    return patch_metrics(truth, probabilities, settings.risk_indices)


def roc_points(truth: ArrayLike, score: ArrayLike) -> list[tuple[float, float]] | None:
    """(1 - specificity, sensitivity)"""
    if len(np.unique(truth)) < 2:
        return None
    false, true, _ = roc_curve(truth, score)
    return list(zip(false.tolist(), true.tolist(), strict=True))


def calibration(truth: ArrayLike, risk: ArrayLike) -> dict[str, Any] | None:
    """In tenths of risk: the mean risk, the share that is truly high-risk, and how many."""
    high, risks = np.asarray(truth, float), np.asarray(risk, float)
    if not len(risks):
        return None
    tenth = np.searchsorted(np.linspace(0, 1, 11)[1:-1], risks)
    bins = [
        (float(risks[some].mean()), float(high[some].mean()), int(some.sum()))
        for some in (tenth == one for one in np.unique(tenth))
    ]
    error = sum(abs(said - found) * count for said, found, count in bins) / len(risks)
    return {"bins": bins, "expected_error": error, "brier": float(((risks - high) ** 2).mean())}


def mcnemar(one_right: Sequence[bool], other_right: Sequence[bool]) -> float | None:
    """The exact two-sided p that two judges of the same cases are right equally often."""
    wins = [one for one, other in zip(one_right, other_right, strict=True) if one != other]
    return float(binomtest(sum(wins), len(wins)).pvalue) if wins else None
