"""The labelling queue: the patches that would teach the live model the most."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from octcadx.labelling.embedding import Vectors, rbf_kernel
from octcadx.labelling.live_model import (
    NOISE,
    LiveModel,
    kernel_cholesky,
    margins,
    subsample_labels,
)
from octcadx.labelling.patch_table import UNLABELLED, PatchTable
from octcadx.labelling.round_robin import Rows, round_robin

_COLD_START_LABELS = 12
"""With fewer labels than this, the queue seeks variety and ignores the model's uncertainty."""
_MARGIN_SCALE = 0.3
_RANDOM_EVERY = 8
"""One patch in this many is random, to find patches on which the model is sure but wrong."""
_RECENT_PATIENTS = 4
"""This many of the most recently labelled patients come after the other patients."""
_POOL_SIZE, _MOST_UNCERTAIN, _OTHERS = 8000, 700, 500


def most_informative(
    table: PatchTable, model: LiveModel, count: int, skipped: Rows, seed: int
) -> list[int]:
    """Return unlabelled rows, best first. The `skipped` rows are treated as already asked.

    Each row most reduces the posterior variance of the uncertain patches, given the rows before it.
    No patient appears twice until every patient has appeared once.
    """
    answered = np.flatnonzero(table.annotations["answer"] != UNLABELLED)
    rng = np.random.default_rng([seed, len(answered)])
    unasked = np.setdiff1d(np.flatnonzero(table.annotations["answer"] == UNLABELLED), skipped)
    rows = round_robin(rng.permutation(unasked), table.patient)[:_POOL_SIZE]
    uncertainty = np.ones(len(rows), np.float32)
    if model.can_suggest and len(model.rows) >= _COLD_START_LABELS:
        uncertainty = np.exp(-margins(model.scores(rows)) / _MARGIN_SCALE)
    uncertainty *= _answerability(table, rows, answered, model.classes) ** 2
    uncertain = np.argsort(-uncertainty, kind="stable")[:_MOST_UNCERTAIN]
    kept = np.union1d(np.arange(min(max(_OTHERS, count), len(rows))), uncertain)
    rows, uncertainty = rows[kept], uncertainty[kept]

    asked = np.concatenate([subsample_labels(table, answered), skipped])
    covariance = _posterior_covariance(table.vectors[rows], table.vectors[asked])
    patient = table.patient[rows]
    novelty = 1 / np.sqrt(1 + np.bincount(table.patient[answered], minlength=len(table))[patient])
    turns = np.isin(patient, [*_recent_patients(table, answered), *table.patient[skipped]]) / 2
    chosen: list[int] = []
    for number in range(len(answered), len(answered) + min(count, len(rows))):
        variance = covariance.diagonal() + NOISE
        gain = novelty * uncertainty * (uncertainty @ np.square(covariance)) / variance
        if number % _RANDOM_EVERY == _RANDOM_EVERY - 1:
            gain = rng.random(len(rows))
        best = int(np.where(turns == turns.min(), gain, -1).argmax())
        chosen.append(int(rows[best]))
        turns += patient == patient[best]
        turns[best], uncertainty[best] = np.inf, 0
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return chosen


def _answerability(table: PatchTable, rows: Rows, answered: Rows, classes: int) -> Vectors:
    """Return weights that are near 0 close to patches that were labelled unsure or unusable.

    Without them the queue would keep asking there, since the model stays uncertain.
    """
    answered = subsample_labels(table, answered)
    undecided, vectors = table.annotations["answer"][answered] >= classes, table.vectors[answered]
    if not undecided.any():
        return np.ones(len(rows), np.float32)
    weights = cho_solve(kernel_cholesky(vectors), undecided.astype(np.float32))
    return np.asarray(1 - (rbf_kernel(table.vectors[rows], vectors) @ weights).clip(0, 0.99))


def _recent_patients(table: PatchTable, answered: Rows) -> list[int]:
    latest = answered[np.argsort(-table.annotations["action"][answered], kind="stable")]
    return list(dict.fromkeys(table.patient[latest].tolist()))[:_RECENT_PATIENTS]


def _posterior_covariance(candidates: Vectors, asked: Vectors) -> Vectors:
    """Return the Gaussian process's covariance of the candidates, given the asked patches."""
    root, lower = kernel_cholesky(asked)
    explained = solve_triangular(root, rbf_kernel(asked, candidates), lower=lower)
    return np.asarray(rbf_kernel(candidates, candidates) - explained.T @ explained)
