"""The bootstrap over patients, beside a loop that draws them and asks scikit-learn each time."""

import timeit
from functools import partial

import numpy as np
from sklearn.metrics import confusion_matrix, roc_auc_score

from octcadx.evaluation.bootstrap import DRAWS, bootstrap_intervals

# Of the draws, the baseline does this many, and its time is scaled up.
_PLAIN_DRAWS = 50


def plain(cases: np.ndarray, high: np.ndarray, score: np.ndarray) -> None:
    rng = np.random.default_rng(0)
    for _ in range(_PLAIN_DRAWS):
        drawn = cases[rng.integers(len(cases), size=len(cases))].ravel()
        confusion_matrix(high[drawn], score[drawn] >= 0.5)
        roc_auc_score(high[drawn], score[drawn])


if __name__ == "__main__":
    for patients, each in ((150, 2), (1400, 20)):
        cases = np.arange(patients * each).reshape(patients, each)
        owners = cases.ravel() // each
        high = owners % 3 == 0
        score = high + np.random.default_rng(0).normal(0, 0.5, cases.size)
        work = partial(bootstrap_intervals, list(map(str, owners)), high, score >= 0.5, score)
        ours = timeit.timeit(work, number=1)
        theirs = timeit.timeit(partial(plain, cases, high, score), number=1) * DRAWS / _PLAIN_DRAWS
        print(
            f"{cases.size:,} patches of {patients:,} patients: {ours:.2f} s, {theirs / ours:.0f}×"
        )
