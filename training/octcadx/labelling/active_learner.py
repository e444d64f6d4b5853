"""The active learner, which says what to label next and what the live model suggests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from skimage.measure import points_in_poly

from octcadx.labelling.curve import AccuracyPoint, accuracy_curve
from octcadx.labelling.embedding import Vectors
from octcadx.labelling.live_model import LiveModel, labelled_rows, margins, subsample_labels
from octcadx.labelling.map_projection import MapProjection
from octcadx.labelling.patch import CandidatePatch, PatchId
from octcadx.labelling.patch_table import UNLABELLED, PatchTable
from octcadx.labelling.queue import most_informative
from octcadx.labelling.random_sampling import RandomPatchSampler
from octcadx.labelling.round_robin import Rows, round_robin
from octcadx.scans.volume import MAX_FRAMES
from octcadx.study.study import Study

_DISPUTE_MARGIN = 0.15
"""A label is disputed if another class leads it by this much. Full certainty is a lead of 1."""
_MAP_CELLS = 70


class Suggestions(NamedTuple):
    """The live model's suggestions for one scan, and how much data they rest on."""

    labels: int
    """The number of class labels on patches whose features are cached."""
    scans: int
    """The number of training scans."""
    uncached: int
    """The number of training scans whose features are not cached yet."""
    suggestions: list[CandidatePatch]


class MapPoint(NamedTuple):
    """A point on the patch map, with its patch's label or else its suggestion."""

    x: float
    y: float
    answer: str | None
    labelled: bool


class ActiveLearner:
    """Answers each query from the study as it is at that moment, refitting when necessary.

    Only `test_queue` offers the patches of test patients, and never with a suggestion. A method's
    `skipped` patches are not offered again.
    """

    def __init__(self, study: Study, seed: int = 0, sampled: bool = False) -> None:
        self._seed, self._scans = seed, study.scans
        self._settings, self._classes = study.settings, len(study.settings.classes)
        self.table, self.sampler = PatchTable(study, sampled), RandomPatchSampler(study)
        self._model: LiveModel | None = None
        self._scores: Vectors | None = None
        self._projection: tuple[object, MapProjection] | None = None
        self._positions: tuple[Vectors, Vectors] | None = None

    def live_model(self) -> LiveModel:
        """Return the live model, refitted if the labels or the scans have changed."""
        if self.table.refresh() or self._model is None:
            rows = subsample_labels(self.table, labelled_rows(self.table, self._classes))
            self._model, self._scores = LiveModel(self.table, rows, self._classes), None
        return self._model

    def suggestions_for(self, scan: int | None) -> Suggestions:
        """Return the suggestions for a scan's unlabelled patches."""
        model, table = self.live_model(), self.table
        rows = table.rows_of(scan or 0)
        patches = self._candidates(model, rows[table.annotations["answer"][rows] == UNLABELLED])
        labels = len(labelled_rows(table, self._classes))
        suggested = [patch for patch in patches if patch.suggestion]
        return Suggestions(labels, len(table.training), table.uncached, suggested)

    def curve(self) -> list[AccuracyPoint]:
        """Return the estimated accuracy against the number of labels."""
        self.live_model()
        return accuracy_curve(self.table, self._classes)

    def queue(self, count: int, skipped: Sequence[PatchId] = ()) -> list[CandidatePatch]:
        """Return the most informative unlabelled patches.

        While too few patients have cached features, patches of the other patients are drawn at
        random.
        """
        model, table = self.live_model(), self.table
        rows = most_informative(table, model, count, self._rows(skipped), self._seed)
        chosen = self._candidates(model, rows)
        waiting = [scan for scan in table.training.values() if not table.has_scan(scan.id)]
        patients_covered = len({table.groups[patch.scan] for patch in chosen})
        drawn = (
            self.sampler.draw(waiting, count - patients_covered, set(skipped))
            if waiting and patients_covered < count
            else []
        )
        return [*chosen[:patients_covered], *drawn, *chosen[patients_covered:]][:count]

    def test_queue(self, count: int, skipped: Sequence[PatchId] = ()) -> list[CandidatePatch]:
        """Return unlabelled patches of test patients, drawn at random."""
        test_scans = [scan for scan in self._scans.all() if scan.split == "test"]
        return self.sampler.draw(test_scans, count, set(skipped))

    def doubtful_labels(self, count: int, skipped: Sequence[PatchId] = ()) -> list[CandidatePatch]:
        """Return the labels that a model trained on the other patients disputes, worst first."""
        model, table = self.live_model(), self.table
        rows, answers = labelled_rows(table, self._classes), table.annotations["answer"]
        pairs = np.unique([answers[rows], table.patient[rows]], axis=1)
        # The labels of a class that only one patient has would always be disputed, so skip them.
        learnable = np.bincount(pairs[0], minlength=self._classes) > 1
        rows = rows[learnable[answers[rows]] & ~table.annotations["confirmed"][rows]]
        rows = np.setdiff1d(rows, self._rows(skipped))
        scores = model.held_out_scores(rows)
        lead = scores.max(axis=1) - scores[np.arange(len(rows)), answers[rows]]
        worst = [n for n in np.argsort(-lead)[:count] if lead[n] > _DISPUTE_MARGIN]
        return self._describe(rows[worst], scores[worst])

    def similar_to(
        self, patch_id: PatchId, count: int, skipped: Sequence[PatchId] = ()
    ) -> list[CandidatePatch]:
        """Return the unlabelled patches that are most similar to the given patch."""
        model, row = self.live_model(), self.table.row_of(patch_id)
        if row is None:
            return []
        similarity = self.table.vectors @ self.table.vectors[row]
        # A frame's patches overlap, so each frame gives its best before any gives another.
        frames = self.table.scan * MAX_FRAMES + self.table.windows[:, 0]
        rows = self._unlabelled_rows([*skipped, patch_id])
        return self._page(model, rows, similarity, frames, count)

    def suggested_as(
        self, name: str, count: int, skipped: Sequence[PatchId] = ()
    ) -> list[CandidatePatch]:
        """Return unlabelled patches suggested as this class, taking each scan's surest in turn."""
        model = self.live_model()
        if not model.can_suggest:
            return []
        scores, rows = self._all_scores(model), self._unlabelled_rows(skipped)
        rows = rows[scores[rows].argmax(axis=1) == self._settings.classes.index(name)]
        return self._page(model, rows, margins(scores), self.table.scan, count)

    def inside_lasso(
        self, lasso: Sequence[tuple[float, float]], count: int, skipped: Sequence[PatchId] = ()
    ) -> list[CandidatePatch]:
        """Return the unlabelled patches inside an outline on the map, most typical first."""
        model, rows, vectors = self.live_model(), self._unlabelled_rows(skipped), self.table.vectors
        if len(rows) == 0 or len(lasso) < 3:
            return []
        rows = rows[points_in_poly(self._map_positions()[rows], lasso)]
        return self._page(model, rows, vectors @ vectors[rows].sum(axis=0), self.table.scan, count)

    def atlas(self, patch_id: PatchId | None, per_class: int) -> list[CandidatePatch]:
        """Return each class's labelled patches that are most similar to the given patch.

        Other patients' patches come first. If the patch is not a training patient's, the examples
        are typical ones, so that they give no hint.
        """
        self.live_model()
        table, row, found = self.table, patch_id and self.table.row_of(patch_id), []
        for answer in range(self._classes):
            rows = np.flatnonzero(table.annotations["answer"] == answer)
            rows = rows[rows != row]
            target = table.vectors[rows].sum(axis=0) if row is None else table.vectors[row]
            rows = round_robin(rows[np.argsort(-table.vectors[rows] @ target)], table.patient)
            same_patient = table.patient[rows] == (-1 if row is None else table.patient[row])
            found += self._describe(rows[np.argsort(same_patient, kind="stable")][:per_class], None)
        return found

    def map(self) -> list[MapPoint]:
        """Return one point for each occupied cell of the map, preferring labelled patches."""
        model, answers = self.live_model(), self.table.annotations["answer"]
        if not len(answers):
            return []
        positions, order = self._map_positions(), np.argsort(answers == UNLABELLED, kind="stable")
        cells = (positions[order] * _MAP_CELLS).astype(int) @ (1, _MAP_CELLS + 1)
        rows = order[np.unique(cells, return_index=True)[1]]
        pairs = zip(positions[rows].tolist(), self._candidates(model, rows), strict=True)
        return [MapPoint(x, y, p.label or p.suggestion, p.label is not None) for (x, y), p in pairs]

    def _page(
        self, model: LiveModel, rows: Rows, score: Vectors, groups: np.ndarray, count: int
    ) -> list[CandidatePatch]:
        return self._candidates(model, round_robin(rows[np.argsort(-score[rows])], groups)[:count])

    def _unlabelled_rows(self, skipped: Sequence[PatchId]) -> Rows:
        unlabelled = np.flatnonzero(self.table.annotations["answer"] == UNLABELLED)
        return np.setdiff1d(unlabelled, self._rows(skipped), assume_unique=True)

    def _rows(self, patch_ids: Sequence[PatchId]) -> Rows:
        rows = {row for patch_id in patch_ids if (row := self.table.row_of(patch_id)) is not None}
        return np.array(sorted(rows), np.intp)

    def _all_scores(self, model: LiveModel) -> Vectors:
        if self._scores is None:
            self._scores = model.scores(np.arange(len(self.table)))
        return self._scores

    def _map_positions(self) -> Vectors:
        table = self.table
        if self._projection is None or self._projection[0] is not table.embedding:
            self._projection = table.embedding, MapProjection(table.vectors)
        if self._positions is None or self._positions[0] is not table.vectors:
            self._positions = table.vectors, self._projection[1].transform(table.vectors)
        return self._positions[1]

    def _candidates(self, model: LiveModel, rows: Rows | list[int]) -> list[CandidatePatch]:
        rows = np.asarray(rows, np.intp)
        return self._describe(rows, model.scores(rows) if model.can_suggest else None)

    def _describe(self, rows: Rows, scores: Vectors | None) -> list[CandidatePatch]:
        table, names, patches = self.table, self._settings.answers, []
        for index, row in enumerate(rows.tolist()):
            answer = table.annotations["answer"][row]
            label = None if answer == UNLABELLED else names[answer]
            suggestion = None if scores is None else names[scores[index].argmax()]
            patches.append(
                CandidatePatch(table.patch_id(row), table.window(row), label, suggestion)
            )
        return patches
