"""The live model: kernel ridge regression on the labels. It suggests, and gives no verdict."""

import numpy as np
from scipy.linalg import cho_solve, cholesky

from octcadx.labelling.embedding import Vectors, rbf_kernel
from octcadx.labelling.patch_table import UNLABELLED, PatchTable
from octcadx.labelling.round_robin import Rows, round_robin

NOISE = 0.05
MOST_LABELS = 1500
"""That are fitted, so that a refit takes a fraction of a second in any study."""
_CHUNK = 4000


class LiveModel:
    def __init__(self, table: PatchTable, rows: Rows, classes: int) -> None:
        self.rows, self.classes, self._table = rows, classes, table
        self._vectors, answers = table.vectors[rows], table.marks["answer"][rows]
        self.knows_enough = len(set(answers.tolist())) > 1
        """With one class it would suggest that for everything."""
        self._root = noisy_root(self._vectors)
        self._weights = cho_solve(self._root, np.eye(classes, dtype="f")[answers] - 1 / classes)

    def scores(self, rows: Rows) -> Vectors:
        """(rows, classes). The highest is its suggestion."""
        return self.scores_at(self._table.vectors[rows])

    def scores_at(self, vectors: Vectors) -> Vectors:
        chunks = np.array_split(vectors, len(vectors) // _CHUNK + 1)
        return np.concatenate(
            [rbf_kernel(chunk, self._vectors) @ self._weights for chunk in chunks]
        )

    def held_out_scores(self, rows: Rows) -> Vectors:
        """Each row's scores from the model as it would be without any of that patient's labels."""
        scores, patient = self.scores(rows), self._table.patient
        inverse = cho_solve(self._root, np.eye(len(self.rows), dtype="f"))
        asked, fitted = patient[rows], patient[self.rows]
        for one in np.intersect1d(asked, fitted):
            hers, own = asked == one, fitted == one
            # Taking a block out of a ridge regression needs no new fit.
            change = inverse[:, own] @ np.linalg.solve(inverse[own][:, own], self._weights[own])
            scores[hers] -= rbf_kernel(self._table.vectors[rows[hers]], self._vectors) @ change
        return scores


def noisy_root(vectors: Vectors) -> tuple[Vectors, bool]:
    """The Cholesky factor of labelled patches' kernel, as `cho_solve` takes it."""
    kernel = rbf_kernel(vectors, vectors) + NOISE * np.eye(len(vectors), dtype="f")
    return cholesky(kernel, lower=True), True


def labelled_rows(table: PatchTable, classes: int) -> Rows:
    answers = table.marks["answer"]
    return np.flatnonzero((answers != UNLABELLED) & (answers < classes))


def thinned(table: PatchTable, rows: Rows) -> Rows:
    """At most MOST_LABELS of labelled rows: the newest, evenly over classes and patients."""
    answers = table.marks["answer"]
    rows = rows[np.argsort(-table.marks["action"][rows], kind="stable")]
    if len(rows) > MOST_LABELS:
        rows = round_robin(
            round_robin(rows, table.patient * (answers.max() + 1) + answers), answers
        )
    return np.sort(rows[:MOST_LABELS])


def margins(scores: Vectors) -> Vectors:
    """How far the best class leads the next."""
    ordered = np.sort(scores, axis=1)
    return np.asarray(ordered[:, -1] - ordered[:, -2])
