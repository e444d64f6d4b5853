"""The live model, which is refitted after each label. It suggests labels and gives no verdict."""

import numpy as np
from scipy.linalg import cho_solve, cholesky

from octcadx.labelling.embedding import Vectors, rbf_kernel
from octcadx.labelling.patch_table import UNLABELLED, PatchTable
from octcadx.labelling.round_robin import Rows, round_robin

NOISE = 0.05
MAX_LABELS = 1500
"""The most labels that are trained on, so that a refit takes a fraction of a second."""
_CHUNK = 4000


class LiveModel:
    """Kernel ridge regression from the embedded patches to their labels."""

    def __init__(self, table: PatchTable, rows: Rows, classes: int) -> None:
        self.rows, self.classes, self._table = rows, classes, table
        self._vectors, answers = table.vectors[rows], table.annotations["answer"][rows]
        self.can_suggest = len(set(answers.tolist())) > 1
        """False until two classes have labels: one class would be suggested for every patch."""
        self._cholesky = kernel_cholesky(self._vectors)
        self._weights = cho_solve(self._cholesky, np.eye(classes, dtype="f")[answers] - 1 / classes)

    def scores(self, rows: Rows) -> Vectors:
        """Return scores of shape (rows, classes). The highest score is the suggestion."""
        return self.scores_at(self._table.vectors[rows])

    def scores_at(self, vectors: Vectors) -> Vectors:
        chunks = np.array_split(vectors, len(vectors) // _CHUNK + 1)
        return np.concatenate(
            [rbf_kernel(chunk, self._vectors) @ self._weights for chunk in chunks]
        )

    def held_out_scores(self, rows: Rows) -> Vectors:
        """Return each row's scores as they would be without the labels of that row's patient."""
        scores, patient = self.scores(rows), self._table.patient
        inverse = cho_solve(self._cholesky, np.eye(len(self.rows), dtype="f"))
        row_patients, label_patients = patient[rows], patient[self.rows]
        for left_out in np.intersect1d(row_patients, label_patients):
            scored, removed = row_patients == left_out, label_patients == left_out
            # Ridge regression has a closed form for leaving out a block, so no refit is needed.
            change = inverse[:, removed] @ np.linalg.solve(
                inverse[removed][:, removed], self._weights[removed]
            )
            scores[scored] -= rbf_kernel(self._table.vectors[rows[scored]], self._vectors) @ change
        return scores


def kernel_cholesky(vectors: Vectors) -> tuple[Vectors, bool]:
    """Return the Cholesky factor of the regularised kernel, in the form that `cho_solve` takes."""
    kernel = rbf_kernel(vectors, vectors) + NOISE * np.eye(len(vectors), dtype="f")
    return cholesky(kernel, lower=True), True


def labelled_rows(table: PatchTable, classes: int) -> Rows:
    """Return the rows that are labelled with a class, and not as unsure or unusable."""
    answers = table.annotations["answer"]
    return np.flatnonzero((answers != UNLABELLED) & (answers < classes))


def subsample_labels(table: PatchTable, rows: Rows) -> Rows:
    """Keep at most MAX_LABELS rows: the newest, spread evenly over classes and patients."""
    answers = table.annotations["answer"]
    rows = rows[np.argsort(-table.annotations["action"][rows], kind="stable")]
    if len(rows) > MAX_LABELS:
        rows = round_robin(
            round_robin(rows, table.patient * (answers.max() + 1) + answers), answers
        )
    return np.sort(rows[:MAX_LABELS])


def margins(scores: Vectors) -> Vectors:
    """Return how far each row's best class leads its second best."""
    ordered = np.sort(scores, axis=1)
    return np.asarray(ordered[:, -1] - ordered[:, -2])
