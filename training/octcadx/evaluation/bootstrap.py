"""Intervals from drawing patients, since one patient's patches and volumes are not independent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from octcadx.evaluation.metrics import binary_ratios, outcomes

DRAWS = 2000
# Past this share of draws without a figure, the rest would flatter it.
_MOST_UNDEFINED = 0.05


def bootstrap_intervals(
    patients: Sequence[str],
    truth: ArrayLike,
    called: ArrayLike,
    score: ArrayLike,
    right: ArrayLike | None = None,
) -> dict[str, list[float] | None]:
    """Percentile intervals at 95%. The draws are the same for the same cases.

    `patients` has each case's group from `groups_of`: those who share frames are drawn as one.
    """
    numbers = {name: number for number, name in enumerate(dict.fromkeys(patients))}
    owner, count = np.array([numbers[name] for name in patients], int), max(len(numbers), 1)
    times = np.random.default_rng(0).multinomial(count, [1 / count] * count, DRAWS).astype(float)

    def drawn(cases: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(times @ np.bincount(owner, np.asarray(cases, float), count))

    ratios = binary_ratios(*map(drawn, outcomes(truth, called)))
    if right is not None:
        ratios = {"accuracy": (drawn(right), drawn(np.ones(len(owner))))} | ratios
    high = np.asarray(truth, bool)
    wins = _pairs_won(owner, count, high, np.asarray(score))
    ratios["auc"] = ((times @ wins) * times).sum(axis=1), drawn(high) * drawn(~high)
    return {name: _interval(*ratio) if count > 1 else None for name, ratio in ratios.items()}


def _pairs_won(
    owner: NDArray[np.int_], count: int, high: NDArray[np.bool_], score: NDArray[np.float64]
) -> NDArray[np.float64]:
    """(patients, patients): how often one's high-risk cases outscore another's low-risk ones."""
    wins, low_owner, low_score = np.zeros((count, count)), owner[~high], score[~high]
    for patient in np.unique(owner[high]):
        hers = np.sort(score[high & (owner == patient)])
        below = np.searchsorted(hers, low_score, "left") + np.searchsorted(hers, low_score, "right")
        wins[patient] = np.bincount(low_owner, len(hers) - below / 2, count)  # a tie is a half
    return wins


def _interval(hits: NDArray[np.float64], trials: NDArray[np.float64]) -> list[float] | None:
    if (trials == 0).mean() > _MOST_UNDEFINED:
        return None
    low, high = np.quantile(hits[trials > 0] / trials[trials > 0], (0.025, 0.975)).tolist()
    return [low, high] if low < high else None  # with no error to draw, it would claim certainty
