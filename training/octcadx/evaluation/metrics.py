"""Classification metrics, as fractions. An undefined metric is None."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve

from octcadx.evaluation.results import Calibration, Metrics, RocCurve

PATCH_THRESHOLD = 0.5
"""A patch is predicted high-risk if its risk is at least this."""


def binary_ratios[Count: (int, NDArray[np.float64])](
    tp: Count, fn: Count, tn: Count, fp: Count
) -> dict[str, tuple[Count, Count]]:
    """Return each metric's numerator and denominator."""
    return {
        "two_way_accuracy": (tp + tn, tp + fn + tn + fp),
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "ppv": (tp, tp + fp),
        "npv": (tn, tn + fn),
    }


def outcomes(truth: ArrayLike, predicted: ArrayLike) -> NDArray[np.bool_]:
    """Return whether each case is a TP, FN, TN or FP, with shape (4, cases)."""
    high, flagged = np.asarray(truth, bool), np.asarray(predicted, bool)
    return np.array([high & flagged, high & ~flagged, ~high & ~flagged, ~high & flagged])


def binary_metrics(
    truth: ArrayLike,
    predicted: ArrayLike,
    scores: ArrayLike | None = None,
    correct: int | None = None,
) -> Metrics:
    """Compute the two-way metrics, with their exact intervals.

    `scores` gives the AUC. `correct` is the number of cases that got the right class out of all
    the classes, and gives the accuracy.
    """
    tp, fn, tn, fp = outcomes(truth, predicted).sum(axis=1).tolist()
    count, ratios = tp + fn + tn + fp, binary_ratios(tp, fn, tn, fp)
    if correct is not None:
        ratios = {"accuracy": (correct, count)} | ratios
    has_auc = scores is not None and tp + fn and tn + fp
    metrics = {
        "count": count,
        **{name: k / n if n else None for name, (k, n) in ratios.items()},
        "intervals": {name: _exact_interval(*ratio) for name, ratio in ratios.items()},
        "auc": float(roc_auc_score(truth, scores)) if has_auc else None,
        "two_way_confusion": [[tn, fp], [fn, tp]],
    }
    return cast(Metrics, metrics)


def _exact_interval(hits: int, trials: int) -> list[float] | None:
    if not trials:
        return None
    return [float(end) for end in binomtest(hits, trials).proportion_ci(method="exact")]


def confusion_counts(truth: ArrayLike, predicted: ArrayLike, classes: int) -> NDArray[np.int_]:
    confusion = np.zeros((classes, classes), int)
    np.add.at(confusion, (np.asarray(truth, int), np.asarray(predicted, int)), 1)
    return confusion


def patch_metrics(
    truth: Sequence[int], probabilities: np.ndarray, high_risk: Sequence[int]
) -> Metrics:
    """Compute the metrics for class indices and probabilities of shape (patches, classes)."""
    confusion = confusion_counts(truth, probabilities.argmax(axis=1), probabilities.shape[1])
    risk, correct = probabilities[:, high_risk].sum(axis=1), int(confusion.trace())
    metrics = binary_metrics(np.isin(truth, high_risk), risk >= PATCH_THRESHOLD, risk, correct)
    return {**metrics, "confusion": confusion.tolist()}


def roc_points(truth: ArrayLike, scores: ArrayLike) -> RocCurve | None:
    if len(np.unique(truth)) < 2:
        return None
    false_positive_rate, true_positive_rate, _ = roc_curve(truth, scores)
    return list(zip(false_positive_rate.tolist(), true_positive_rate.tolist(), strict=True))


def calibration(truth: ArrayLike, risk: ArrayLike) -> Calibration | None:
    high, risks = np.asarray(truth, float), np.asarray(risk, float)
    if not len(risks):
        return None
    bin_of = np.searchsorted(np.linspace(0, 1, 11)[1:-1], risks)
    bins = [
        (float(risks[members].mean()), float(high[members].mean()), int(members.sum()))
        for members in (bin_of == index for index in np.unique(bin_of))
    ]
    error = sum(abs(predicted - observed) * n for predicted, observed, n in bins) / len(risks)
    return {"bins": bins, "expected_error": error, "brier": float(((risks - high) ** 2).mean())}


def mcnemar(first_correct: Sequence[bool], second_correct: Sequence[bool]) -> float | None:
    """Return McNemar's exact two-sided p value, for two classifiers on the same cases."""
    discordant = [a for a, b in zip(first_correct, second_correct, strict=True) if a != b]
    return float(binomtest(sum(discordant), len(discordant)).pvalue) if discordant else None
