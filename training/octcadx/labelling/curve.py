"""The live model's accuracy on held-out patients, as the labels came in.

The queue asks for the hardest patches, so the share of them that the model gets right is far below
its accuracy. Instead, each label is predicted from earlier labels of other patients; that shows how
often a score of a given size is right; and that is averaged over patches drawn at random.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from octcadx.labelling.embedding import Vectors
from octcadx.labelling.live_model import LiveModel, labelled_rows, thinned
from octcadx.labelling.patch_table import PatchTable

_FIRST, _STEP, _GROWTH = 8, 4, 1.2
_FEWEST_CHECKS, _FEWEST_PATIENTS = 12, 5
_SAMPLE = 600
_SHARPEST = 30


class AccuracyPoint(NamedTuple):
    labels: int
    accuracy: float


def accuracy_curve(table: PatchTable, classes: int) -> list[AccuracyPoint]:
    # One action's labels stay in the table's order, not in an import's, which may be by class.
    every, marks = labelled_rows(table, classes), table.marks
    every = every[np.argsort(marks["action"][every], kind="stable")]
    places = np.flatnonzero(np.isin(every, thinned(table, every)))
    rows = every[places]
    counts = [_FIRST]
    while counts[-1] < len(rows):
        counts.append(min(max(counts[-1] + _STEP, round(counts[-1] * _GROWTH)), len(rows)))
    sample = np.random.default_rng(0).permutation(len(table))[:_SAMPLE]

    scores, checked, points = np.empty((0, classes), np.float32), rows[:0], []
    for count, following in pairwise([*counts, len(rows)]):
        model = LiveModel(table, rows[:count], classes)
        if not model.knows_enough:
            continue
        # Accepted suggestions prove nothing, as the wrong ones were left out; nor does a class's
        # first label, which could only be missed.
        news = rows[count:following]
        known = np.isin(marks["answer"][news], marks["answer"][rows[:count]])
        news = news[known & ~marks["accepted"][news]]
        held_out = model.held_out_scores(np.concatenate([sample, news]))
        if len(checked) >= _FEWEST_CHECKS and len(set(table.patient[checked])) >= _FEWEST_PATIENTS:
            sharpness = _sharpness(scores, marks["answer"][checked])
            accuracy = softmax(sharpness * held_out[: len(sample)], axis=1).max(axis=1).mean()
            labels = len(every) if count == len(rows) else int(places[count - 1]) + 1
            points.append(AccuracyPoint(labels, float(accuracy)))
        scores = np.concatenate([scores, held_out[len(sample) :]])
        checked = np.concatenate([checked, news])
    return points


def _sharpness(scores: Vectors, answers: np.ndarray) -> float:
    """The factor that makes scores into the logits that best predict the answers."""
    from scipy.optimize import minimize_scalar  # slow to import, and every worker loads this file

    # Without a little doubt, a few labels all called rightly would make it certain.
    doubt, classes = 1 / (len(answers) + 2), scores.shape[1]
    targets = np.eye(classes)[answers] * (1 - doubt) + doubt / classes

    def loss(factor: float) -> float:
        return -float((log_softmax(factor * scores, axis=1) * targets).sum())

    return float(minimize_scalar(loss, bounds=(0, _SHARPEST), method="bounded").x)
