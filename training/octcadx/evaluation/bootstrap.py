"""Confidence intervals from resampling patients, since one patient's cases are not independent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from octcadx.evaluation.metrics import binary_ratios, outcomes
from octcadx.evaluation.results import Intervals

RESAMPLES = 2000
# If a metric is undefined in more of the resamples, the others would give too good an interval.
_MAX_UNDEFINED_SHARE = 0.05


def bootstrap_intervals(
    patients: Sequence[str],
    truth: ArrayLike,
    predicted: ArrayLike,
    scores: ArrayLike,
    correct: ArrayLike | None = None,
) -> Intervals:
    """Compute 95% percentile intervals. The same cases always give the same intervals.

    `patients` has each case's group from `patient_groups`, so that patients who share frames are
    drawn together. `correct` says whether each case got the right class out of all the classes.
    """
    indices = {name: index for index, name in enumerate(dict.fromkeys(patients))}
    patient_of, count = np.array([indices[name] for name in patients], int), max(len(indices), 1)
    # (resamples, patients): how often each patient is drawn
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)
    weights = draws.astype(float)

    def totals(cases: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(weights @ np.bincount(patient_of, np.asarray(cases, float), count))

    ratios = binary_ratios(*map(totals, outcomes(truth, predicted)))
    if correct is not None:
        ratios = {"accuracy": (totals(correct), totals(np.ones(len(patient_of))))} | ratios
    high = np.asarray(truth, bool)
    pairs = _concordant_pairs(patient_of, count, high, np.asarray(scores))
    ratios["auc"] = ((weights @ pairs) * weights).sum(axis=1), totals(high) * totals(~high)
    return {name: _interval(*ratio) if count > 1 else None for name, ratio in ratios.items()}


def _concordant_pairs(
    patient_of: NDArray[np.int_], count: int, high: NDArray[np.bool_], scores: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Count how often a high-risk case of patient i outscores a low-risk case of patient j."""
    pairs, low_patients, low_scores = np.zeros((count, count)), patient_of[~high], scores[~high]
    for patient in np.unique(patient_of[high]):
        own = np.sort(scores[high & (patient_of == patient)])
        below = np.searchsorted(own, low_scores, "left") + np.searchsorted(own, low_scores, "right")
        pairs[patient] = np.bincount(low_patients, len(own) - below / 2, count)  # a tie is a half
    return pairs


def _interval(hits: NDArray[np.float64], trials: NDArray[np.float64]) -> list[float] | None:
    if (trials == 0).mean() > _MAX_UNDEFINED_SHARE:
        return None
    low, high = np.quantile(hits[trials > 0] / trials[trials > 0], (0.025, 0.975)).tolist()
    return [low, high] if low < high else None  # an interval of no width would claim certainty
