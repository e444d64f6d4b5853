"""The basic figures, as fractions. One that is undefined is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from octcadx.study.settings import Settings


def proportions(**counts: tuple[int, int]) -> dict[str, Any]:
    """Each (hits, trials) as a fraction, with its exact Clopper-Pearson 95% interval."""
    figures: dict[str, Any] = {name: k / n if n else None for name, (k, n) in counts.items()}
    figures["intervals"] = {
        name: [float(end) for end in binomtest(k, n).proportion_ci(method="exact")] if n else None
        for name, (k, n) in counts.items()
    }
    return figures


def two_way_counts(truth: Sequence[bool], called: Sequence[bool]) -> dict[str, tuple[int, int]]:
    pairs = list(zip(truth, called, strict=True))
    tp, fn = pairs.count((True, True)), pairs.count((True, False))
    tn, fp = pairs.count((False, False)), pairs.count((False, True))
    return {
        "two_way_accuracy": (tp + tn, len(pairs)),
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "ppv": (tp, tp + fp),
        "npv": (tn, tn + fn),
    }


def patch_figures(
    truth: Sequence[int], probabilities: np.ndarray, high_risk: Sequence[int]
) -> dict[str, Any]:
    """For (patches, classes) probabilities. A patch is called high-risk from a risk of 0.5."""
    confusion = np.zeros((probabilities.shape[1],) * 2, int)
    np.add.at(confusion, (np.array(truth, int), probabilities.argmax(axis=1)), 1)
    positive = [index in high_risk for index in truth]
    risk = probabilities[:, high_risk].sum(axis=1)
    counts = two_way_counts(positive, (risk >= 0.5).tolist())
    return {
        "count": len(truth),
        **proportions(accuracy=(int(confusion.trace()), len(truth)), **counts),
        "auc": float(roc_auc_score(positive, risk)) if len(set(positive)) == 2 else None,
        "confusion": confusion.tolist(),
    }


def label_figures(settings: Settings, scored: Sequence[tuple[str, np.ndarray]]) -> dict[str, Any]:
    """`patch_figures` for labels, each with its patch's probabilities. NaN ones are left out."""
    readable = [(answer, row) for answer, row in scored if not np.isnan(row).any()]
    truth = [settings.classes.index(answer) for answer, _ in readable]
    probabilities = np.reshape([row for _, row in readable], (len(truth), len(settings.classes)))
    return patch_figures(truth, probabilities, settings.risk_indices)
