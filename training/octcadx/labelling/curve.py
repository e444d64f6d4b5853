"""The learning curve: the live model's estimated accuracy on new patients, as labels were added.

The queue asks for the hardest patches, so the model's accuracy on them is far below its true
accuracy. Instead, each label is predicted from the earlier labels of other patients. Those
predictions calibrate the scores, and the calibrated confidence is averaged over random patches.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from octcadx.labelling.embedding import Vectors
from octcadx.labelling.live_model import LiveModel, labelled_rows, subsample_labels
from octcadx.labelling.patch_table import PatchTable

_FIRST, _STEP, _GROWTH = 8, 4, 1.2
_MIN_TESTED, _MIN_PATIENTS = 12, 5
_SAMPLE = 600
_MAX_SCALE = 30


class AccuracyPoint(NamedTuple):
    """The estimated accuracy after a given number of labels."""

    labels: int
    accuracy: float


def accuracy_curve(table: PatchTable, classes: int) -> list[AccuracyPoint]:
    # The labels of one action keep the table's order, because an import may be sorted by class.
    labelled, annotations = labelled_rows(table, classes), table.annotations
    labelled = labelled[np.argsort(annotations["action"][labelled], kind="stable")]
    indices = np.flatnonzero(np.isin(labelled, subsample_labels(table, labelled)))
    rows = labelled[indices]
    counts = [_FIRST]
    while counts[-1] < len(rows):
        counts.append(min(max(counts[-1] + _STEP, round(counts[-1] * _GROWTH)), len(rows)))
    sample = np.random.default_rng(0).permutation(len(table))[:_SAMPLE]

    scores, tested, points = np.empty((0, classes), np.float32), rows[:0], []
    for count, following in pairwise([*counts, len(rows)]):
        model = LiveModel(table, rows[:count], classes)
        if not model.can_suggest:
            continue
        # Accepted suggestions are no test, because the wrong ones were not accepted. Nor is the
        # first label of a class, which the model cannot predict.
        new_rows = rows[count:following]
        known = np.isin(annotations["answer"][new_rows], annotations["answer"][rows[:count]])
        new_rows = new_rows[known & ~annotations["accepted"][new_rows]]
        held_out = model.held_out_scores(np.concatenate([sample, new_rows]))
        if len(tested) >= _MIN_TESTED and len(set(table.patient[tested])) >= _MIN_PATIENTS:
            scale = _logit_scale(scores, annotations["answer"][tested])
            accuracy = softmax(scale * held_out[: len(sample)], axis=1).max(axis=1).mean()
            labels = len(labelled) if count == len(rows) else int(indices[count - 1]) + 1
            points.append(AccuracyPoint(labels, float(accuracy)))
        scores = np.concatenate([scores, held_out[len(sample) :]])
        tested = np.concatenate([tested, new_rows])
    return points


def _logit_scale(scores: Vectors, answers: np.ndarray) -> float:
    """Return the factor that turns scores into the logits that best predict the answers."""
    from scipy.optimize import minimize_scalar  # slow to import, and every worker loads this file

    # Without label smoothing, a few correct predictions would make the model certain.
    smoothing, classes = 1 / (len(answers) + 2), scores.shape[1]
    targets = np.eye(classes)[answers] * (1 - smoothing) + smoothing / classes

    def loss(factor: float) -> float:
        return -float((log_softmax(factor * scores, axis=1) * targets).sum())

    return float(minimize_scalar(loss, bounds=(0, _MAX_SCALE), method="bounded").x)
