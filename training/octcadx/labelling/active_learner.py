"""Answers a labeller's questions, each from the study as it is at that moment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from skimage.measure import points_in_poly

from octcadx.labelling.curve import AccuracyPoint, accuracy_curve
from octcadx.labelling.embedding import Vectors
from octcadx.labelling.live_model import LiveModel, labelled_rows, margins, thinned
from octcadx.labelling.map_projection import MapProjection
from octcadx.labelling.patch import CandidatePatch, PatchId
from octcadx.labelling.patch_table import UNLABELLED, PatchTable
from octcadx.labelling.queue import most_useful
from octcadx.labelling.round_robin import Rows, round_robin
from octcadx.labelling.sampling import RandomPatchSampler
from octcadx.scans.volume import MAX_FRAMES
from octcadx.study.study import Study

_DISPUTE = 0.15
"""By how much another class must lead a label, on a scale where certainty leads by 1."""
_MAP_CELLS = 70


class Suggestions(NamedTuple):
    labels: int
    """Of classes, on measured patches."""
    scans: int
    unmeasured: int
    suggestions: list[CandidatePatch]


class MapPoint(NamedTuple):
    x: float
    y: float
    answer: str | None
    labelled: bool


class ActiveLearner:
    """Test patients' patches are offered by `test_queue` alone, and never with a suggestion."""

    def __init__(self, study: Study, seed: int = 0, sampled: bool = False) -> None:
        self._seed, self._scans = seed, study.scans
        self._settings, self._classes = study.settings, len(study.settings.classes)
        self.table, self.sampler = PatchTable(study, sampled), RandomPatchSampler(study)
        self._model: LiveModel | None = None
        self._scores: Vectors | None = None
        self._layout: tuple[object, MapProjection] | None = None
        self._spots: tuple[Vectors, Vectors] | None = None

    def live_model(self) -> LiveModel:
        if self.table.refresh() or self._model is None:
            rows = thinned(self.table, labelled_rows(self.table, self._classes))
            self._model, self._scores = LiveModel(self.table, rows, self._classes), None
        return self._model

    def advice(self, scan: int | None) -> Suggestions:
        model, table = self.live_model(), self.table
        rows = table.rows_of(scan or 0)
        patches = self._patches(model, rows[table.marks["answer"][rows] == UNLABELLED])
        labels = len(labelled_rows(table, self._classes))
        suggested = [patch for patch in patches if patch.suggestion]
        return Suggestions(labels, len(table.training), table.unmeasured, suggested)

    def curve(self) -> list[AccuracyPoint]:
        self.live_model()
        return accuracy_curve(self.table, self._classes)

    def queue(self, count: int, passed: Sequence[PatchId] = ()) -> list[CandidatePatch]:
        """While too few patients are measured, the others' patches come at random."""
        model, table = self.live_model(), self.table
        rows = most_useful(table, model, count, self._rows(passed), self._seed)
        chosen = self._patches(model, rows)
        waiting = [scan for scan in table.training.values() if not table.holds(scan.id)]
        firsts = len({table.groups[patch.scan] for patch in chosen})
        drawn = (
            self.sampler.draw(waiting, count - firsts, set(passed))
            if waiting and firsts < count
            else []
        )
        return [*chosen[:firsts], *drawn, *chosen[firsts:]][:count]

    def test_queue(self, count: int, passed: Sequence[PatchId] = ()) -> list[CandidatePatch]:
        tested = [scan for scan in self._scans.all() if scan.split == "test"]
        return self.sampler.draw(tested, count, set(passed))

    def doubtful(self, count: int, passed: Sequence[PatchId] = ()) -> list[CandidatePatch]:
        """Labels that a model fitted to the other patients' disputes, the worst first."""
        model, table = self.live_model(), self.table
        rows, answers = labelled_rows(table, self._classes), table.marks["answer"]
        pairs = np.unique([answers[rows], table.patient[rows]], axis=1)
        # A class that no other patient has could only be disputed.
        learnable = np.bincount(pairs[0], minlength=self._classes) > 1
        rows = rows[learnable[answers[rows]] & ~table.marks["confirmed"][rows]]
        rows = np.setdiff1d(rows, self._rows(passed))
        scores = model.held_out_scores(rows)
        lead = scores.max(axis=1) - scores[np.arange(len(rows)), answers[rows]]
        worst = [n for n in np.argsort(-lead)[:count] if lead[n] > _DISPUTE]
        return self._described(rows[worst], scores[worst])

    def like(
        self, place: PatchId, count: int, passed: Sequence[PatchId] = ()
    ) -> list[CandidatePatch]:
        """The unlabelled patches that are most like this one."""
        model, row = self.live_model(), self.table.row_at(place)
        if row is None:
            return []
        nearness = self.table.vectors @ self.table.vectors[row]
        # A frame's patches overlap, so each frame gives its best before any gives another.
        frames = self.table.scan * MAX_FRAMES + self.table.windows[:, 0]
        return self._page(model, self._open([*passed, place]), nearness, frames, count)

    def suggested_as(
        self, name: str, count: int, passed: Sequence[PatchId] = ()
    ) -> list[CandidatePatch]:
        """Unlabelled patches: each scan's surest, then each one's next."""
        model = self.live_model()
        if not model.knows_enough:
            return []
        scores, rows = self._all_scores(model), self._open(passed)
        rows = rows[scores[rows].argmax(axis=1) == self._settings.classes.index(name)]
        return self._page(model, rows, margins(scores), self.table.scan, count)

    def within(
        self, lasso: Sequence[tuple[float, float]], count: int, passed: Sequence[PatchId] = ()
    ) -> list[CandidatePatch]:
        """Unlabelled patches inside an outline on the map, the most typical of them first."""
        model, rows, vectors = self.live_model(), self._open(passed), self.table.vectors
        if len(rows) == 0 or len(lasso) < 3:
            return []
        rows = rows[points_in_poly(self._map_spots()[rows], lasso)]
        return self._page(model, rows, vectors @ vectors[rows].sum(axis=0), self.table.scan, count)

    def atlas(self, place: PatchId | None, each: int) -> list[CandidatePatch]:
        """Each class's labelled examples, of other patients first: the most like `place`.

        For a patch that is not a training patient's they are typical ones, which give no hint.
        """
        self.live_model()
        table, row, found = self.table, place and self.table.row_at(place), []
        for answer in range(self._classes):
            rows = np.flatnonzero(table.marks["answer"] == answer)
            rows = rows[rows != row]
            target = table.vectors[rows].sum(axis=0) if row is None else table.vectors[row]
            rows = round_robin(rows[np.argsort(-table.vectors[rows] @ target)], table.patient)
            hers = table.patient[rows] == (-1 if row is None else table.patient[row])
            found += self._described(rows[np.argsort(hers, kind="stable")][:each], None)
        return found

    def map(self) -> list[MapPoint]:
        """A dot for each place on the map that holds patches; a labelled one if it can be."""
        model, answers = self.live_model(), self.table.marks["answer"]
        if not len(answers):
            return []
        spots, order = self._map_spots(), np.argsort(answers == UNLABELLED, kind="stable")
        cells = (spots[order] * _MAP_CELLS).astype(int) @ (1, _MAP_CELLS + 1)
        rows = order[np.unique(cells, return_index=True)[1]]
        pairs = zip(spots[rows].tolist(), self._patches(model, rows), strict=True)
        return [MapPoint(x, y, p.label or p.suggestion, p.label is not None) for (x, y), p in pairs]

    def _page(
        self, model: LiveModel, rows: Rows, merit: Vectors, groups: np.ndarray, count: int
    ) -> list[CandidatePatch]:
        return self._patches(model, round_robin(rows[np.argsort(-merit[rows])], groups)[:count])

    def _open(self, passed: Sequence[PatchId]) -> Rows:
        unlabelled = np.flatnonzero(self.table.marks["answer"] == UNLABELLED)
        return np.setdiff1d(unlabelled, self._rows(passed), assume_unique=True)

    def _rows(self, places: Sequence[PatchId]) -> Rows:
        rows = {row for place in places if (row := self.table.row_at(place)) is not None}
        return np.array(sorted(rows), np.intp)

    def _all_scores(self, model: LiveModel) -> Vectors:
        if self._scores is None:
            self._scores = model.scores(np.arange(len(self.table)))
        return self._scores

    def _map_spots(self) -> Vectors:
        table = self.table
        if self._layout is None or self._layout[0] is not table.space:
            self._layout = table.space, MapProjection(table.vectors)
        if self._spots is None or self._spots[0] is not table.vectors:
            self._spots = table.vectors, self._layout[1].spots(table.vectors)
        return self._spots[1]

    def _patches(self, model: LiveModel, rows: Rows | list[int]) -> list[CandidatePatch]:
        rows = np.asarray(rows, np.intp)
        return self._described(rows, model.scores(rows) if model.knows_enough else None)

    def _described(self, rows: Rows, scores: Vectors | None) -> list[CandidatePatch]:
        table, names, patches = self.table, self._settings.answers, []
        for index, row in enumerate(rows.tolist()):
            answer = table.marks["answer"][row]
            label = None if answer == UNLABELLED else names[answer]
            suggestion = None if scores is None else names[scores[index].argmax()]
            patches.append(CandidatePatch(table.place(row), table.window(row), label, suggestion))
        return patches
