"""Times the bootstrap over patients against a loop that calls scikit-learn for each resample."""

import timeit
from functools import partial

import numpy as np
from sklearn.metrics import confusion_matrix, roc_auc_score

from octcadx.evaluation.bootstrap import RESAMPLES, bootstrap_intervals

# The baseline does only this many resamples, and its time is scaled up.
_PLAIN_RESAMPLES = 50


def plain(cases: np.ndarray, high: np.ndarray, score: np.ndarray) -> None:
    rng = np.random.default_rng(0)
    for _ in range(_PLAIN_RESAMPLES):
        drawn = cases[rng.integers(len(cases), size=len(cases))].ravel()
        confusion_matrix(high[drawn], score[drawn] >= 0.5)
        roc_auc_score(high[drawn], score[drawn])


if __name__ == "__main__":
    for patients, each in ((150, 2), (1400, 20)):
        cases = np.arange(patients * each).reshape(patients, each)
        patient_of = cases.ravel() // each
        high = patient_of % 3 == 0
        score = high + np.random.default_rng(0).normal(0, 0.5, cases.size)
        work = partial(bootstrap_intervals, list(map(str, patient_of)), high, score >= 0.5, score)
        ours = timeit.timeit(work, number=1)
        theirs = timeit.timeit(partial(plain, cases, high, score), number=1)
        theirs *= RESAMPLES / _PLAIN_RESAMPLES
        print(
            f"{cases.size:,} patches of {patients:,} patients: {ours:.2f} s, {theirs / ours:.0f}×"
        )
