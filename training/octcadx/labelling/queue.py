"""Which patches would teach the live model the most."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from octcadx.labelling.embedding import Vectors, rbf_kernel
from octcadx.labelling.live_model import NOISE, LiveModel, margins, noisy_root, thinned
from octcadx.labelling.patch_table import UNLABELLED, PatchTable
from octcadx.labelling.round_robin import Rows, round_robin

_VARIED_FIRST = 12
"""Labels before the model's doubts are worth following."""
_DOUBT_SCALE = 0.3
_ONE_AT_RANDOM_IN = 8
"""Else it would never be asked about the patches on which it is sure and wrong."""
_RESTING = 4
"""The patients last labelled, who come after the others."""
_LOOKED_AT, _MOST_DOUBTED, _OTHERS = 8000, 700, 500


def most_useful(
    table: PatchTable, model: LiveModel, count: int, passed: Rows, seed: int
) -> list[int]:
    """Unlabelled rows, best first. `passed` ones are treated as asked already.

    Each removes the most uncertainty about the patches that are in doubt, given those before it.
    A patient comes a second time only when all have come once.
    """
    answered = np.flatnonzero(table.marks["answer"] != UNLABELLED)
    rng = np.random.default_rng([seed, len(answered)])
    unasked = np.setdiff1d(np.flatnonzero(table.marks["answer"] == UNLABELLED), passed)
    rows = round_robin(rng.permutation(unasked), table.patient)[:_LOOKED_AT]
    doubt = np.ones(len(rows), np.float32)
    if model.knows_enough and len(model.rows) >= _VARIED_FIRST:
        doubt = np.exp(-margins(model.scores(rows)) / _DOUBT_SCALE)
    doubt *= _answerable(table, rows, answered, model.classes) ** 2
    doubted = np.argsort(-doubt, kind="stable")[:_MOST_DOUBTED]
    kept = np.union1d(np.arange(min(max(_OTHERS, count), len(rows))), doubted)
    rows, doubt = rows[kept], doubt[kept]

    asked = np.concatenate([thinned(table, answered), passed])
    unknown = _uncertainty(table.vectors[rows], table.vectors[asked])
    patient = table.patient[rows]
    freshness = 1 / np.sqrt(1 + np.bincount(table.patient[answered], minlength=len(table))[patient])
    turns = np.isin(patient, [*_last_labelled(table, answered), *table.patient[passed]]) / 2
    chosen: list[int] = []
    for number in range(len(answered), len(answered) + min(count, len(rows))):
        variance = unknown.diagonal() + NOISE
        worth = freshness * doubt * (doubt @ np.square(unknown)) / variance
        if number % _ONE_AT_RANDOM_IN == _ONE_AT_RANDOM_IN - 1:
            worth = rng.random(len(rows))
        best = int(np.where(turns == turns.min(), worth, -1).argmax())
        chosen.append(int(rows[best]))
        turns += patient == patient[best]
        turns[best], doubt[best] = np.inf, 0
        unknown -= np.outer(unknown[best], unknown[best] / variance[best])
    return chosen


def _answerable(table: PatchTable, rows: Rows, answered: Rows, classes: int) -> Vectors:
    """Near 0 among patches that were unsure or unusable, where the model would stay in doubt."""
    answered = thinned(table, answered)
    uncalled, vectors = table.marks["answer"][answered] >= classes, table.vectors[answered]
    if not uncalled.any():
        return np.ones(len(rows), np.float32)
    weights = cho_solve(noisy_root(vectors), uncalled.astype(np.float32))
    return np.asarray(1 - (rbf_kernel(table.vectors[rows], vectors) @ weights).clip(0, 0.99))


def _last_labelled(table: PatchTable, answered: Rows) -> list[int]:
    latest = answered[np.argsort(-table.marks["action"][answered], kind="stable")]
    return list(dict.fromkeys(table.patient[latest].tolist()))[:_RESTING]


def _uncertainty(open_: Vectors, asked: Vectors) -> Vectors:
    """The Gaussian process's covariance among open patches, once others have been asked about."""
    root, lower = noisy_root(asked)
    explained = solve_triangular(root, rbf_kernel(asked, open_), lower=lower)
    return np.asarray(rbf_kernel(open_, open_) - explained.T @ explained)
