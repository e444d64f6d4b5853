"""The training patients' measured patches as arrays, kept in step with the study and its cache.

No test patient's patch is ever in it, so nothing that is built on it can learn from one.
"""

from collections import Counter, defaultdict
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
from more_itertools import interleave_longest

from octcadx.imaging.grid import PatchWindow
from octcadx.labelling.cache import FeatureCache
from octcadx.labelling.embedding import DIMENSIONS, Embedding, Vectors
from octcadx.labelling.patch import PatchId
from octcadx.labelling.round_robin import Rows
from octcadx.labelling.sampling import by_patient
from octcadx.splits.leakage import PatientGroups, patient_groups, training_scans
from octcadx.study.history import SCAN_CHANGES
from octcadx.study.scans import Scan
from octcadx.study.study import Study

UNLABELLED = -1
_MARKS = np.dtype([("answer", "i4"), ("action", "i8"), ("accepted", "?"), ("confirmed", "?")])
_NO_MARK = np.array((UNLABELLED, 0, False, False), _MARKS)
_SAMPLE_PATCHES, _SAMPLE_SCANS = 4000, 1000
_GROWTH = 1.25
"""The space is learnt again when the measured scans have grown by so much."""
_FEW_SCANS, _SCANS_TO_CHOOSE_FROM = 50, 400


class _Part(NamedTuple):
    windows: np.ndarray
    vectors: Vectors
    marks: np.ndarray


_NO_PART = _Part(np.empty((0, 5), int), np.empty((0, DIMENSIONS), np.float32), np.empty(0, _MARKS))


class PatchTable:
    """A row is a patch. Its mark has the index of its label among the study's answers."""

    def __init__(self, study: Study, sampled: bool = False) -> None:
        """`sampled`: of a large study, only enough scans for one list of the queue."""
        self._study, self._cache, self._sampled = study, FeatureCache(study), sampled
        self.training: dict[int, Scan] = {}
        self.groups: PatientGroups = {}
        self.space: Embedding | None = None
        self._parts: dict[int, _Part] = {}
        self._learnt_from: set[int] = set()
        self._action: int | None = None
        self._assemble()

    def __len__(self) -> int:
        return len(self.scan)

    @property
    def unmeasured(self) -> int:
        return len(self.training) - len(self._parts)

    def refresh(self) -> bool:
        """Says whether anything has changed. A new label costs only its own scan's."""
        database, since = self._study.database, self._action
        action = database.last_action()
        if regrouped := since is None or database.has_changed(SCAN_CHANGES, since):
            # In an order that does not depend on how the scans were imported.
            safe = sorted(
                training_scans(self._study, self._study.scans.all()), key=lambda s: s.digest
            )
            self.training = {scan.id: scan for scan in safe}
            self.groups = patient_groups(self._study)
        space, loaded = self.space, self._load() if regrouped or self.unmeasured else []
        relabelled = [] if since is None else self._study.labels.scans_changed_since(since)
        self._mark({*loaded, *relabelled} & self._parts.keys())
        if reshaped := regrouped or bool(loaded) or space is not self.space:
            self._assemble()
        for scan in self._parts.keys() & relabelled:
            self.marks[self.rows_of(scan)] = self._parts[scan].marks
        self._action = action
        return reshaped or bool(relabelled)

    def holds(self, scan: int) -> bool:
        return scan in self._parts

    def rows_of(self, scan: int) -> Rows:
        return np.arange(*self._spans.get(scan, (0, 0)))

    def row_at(self, place: PatchId) -> int | None:
        rows = self.rows_of(place[0])
        in_frame: list[int] = rows[self.windows[rows, 0] == place[1]].tolist()
        return next((row for row in in_frame if self.place(row) == place), None)

    def window(self, row: int) -> PatchWindow:
        return PatchWindow(*self.windows[row].tolist())

    def place(self, row: int) -> PatchId:
        return int(self.scan[row]), *self._study.settings.cell_of(self.window(row))

    def _load(self) -> list[int]:
        self._parts = {key: part for key, part in self._parts.items() if key in self.training}
        cached, loaded = self._cache.digests(), []
        have = [s for s in self.training.values() if s.id in self._parts or s.digest in cached]
        changed_sides = not self._learnt_from <= self.training.keys()
        if changed_sides or len(have) > _GROWTH * len(self._learnt_from):
            digests = [scan.digest for scan in have]
            self.space, self._parts = self._cache.space(digests, lambda: self._learn(have)), {}
            self._learnt_from = {scan.id for scan in have} if self.space else set()
        for scan in self._sample(have) if self._sampled else have:
            if scan.id not in self._parts and (one := self._cache.read(scan.digest)):
                part, count = _NO_PART, len(one.windows)
                if self.space and count:
                    vectors = self.space.place(one.features)
                    part = _Part(one.windows, vectors, np.full(count, _NO_MARK))
                self._parts[scan.id] = part
                loaded.append(scan.id)
        return loaded

    def _sample(self, scans: list[Scan]) -> list[Scan]:
        """Some with each answer, and of the patients with the fewest labels."""
        if len(scans) <= 2 * _SCANS_TO_CHOOSE_FROM:
            return scans
        counts = self._study.labels.counts()
        totals = Counter({scan: answers.total() for scan, answers in counts.items()})
        ordered, answers = (
            list(interleave_longest(*by_patient(scans, totals))),
            self._study.settings.answers,
        )
        taught = ([s for s in ordered if answer in counts.get(s.id, ())] for answer in answers)
        return [
            *ordered[:_SCANS_TO_CHOOSE_FROM],
            *islice(interleave_longest(*taught), _SCANS_TO_CHOOSE_FROM),
        ]

    def _learn(self, scans: list[Scan]) -> Embedding | None:
        features, drifts, rng = list[np.ndarray](), [], np.random.default_rng(0)
        share = _SAMPLE_PATCHES // max(min(len(scans), _SAMPLE_SCANS), 1)
        for scan in scans:
            if (one := self._cache.read(scan.digest)) and len(one.features):
                drifts.append(rng.permutation(one.drifts)[:share])
                if len(features) < _SAMPLE_SCANS:
                    features.append(rng.permutation(one.features)[:share])
        return Embedding.fit(np.concatenate(features), np.concatenate(drifts)) if features else None

    def _mark(self, scans: set[int]) -> None:
        store, answers = self._study.labels, self._study.settings.answers
        labels = store.all() if len(scans) > _FEW_SCANS else [x for s in scans for x in store.of(s)]
        marks: dict[int, dict[tuple[int, int], tuple[object, ...]]] = defaultdict(dict)
        for scan, window, answer, _, _, how, action in labels:
            mark = answers.index(answer), action, how == "accepted", how == "confirmed"
            marks[scan][window.frame, window.left] = mark
        for scan in scans:
            part, blank = self._parts[scan], _NO_MARK.item()
            part.marks[:] = [
                marks[scan].get((f, x), blank) for f, _, x, *_ in part.windows.tolist()
            ]

    def _assemble(self) -> None:
        scans = [scan for scan in self.training.values() if scan.id in self._parts]
        parts = [self._parts[scan.id] for scan in scans]
        columns = map(np.concatenate, zip(_NO_PART, *parts, strict=True))
        self.windows, self.vectors, self.marks = columns
        counts, patients = [len(part.marks) for part in parts], dict[str, int]()
        numbers = [patients.setdefault(self.groups[scan.id], len(patients)) for scan in scans]
        self.scan = np.repeat(np.array([scan.id for scan in scans], int), counts)
        self.patient = np.repeat(np.array(numbers, int), counts)
        ends = zip(scans, counts, accumulate(counts), strict=True)
        self._spans = {scan.id: (end - count, end) for scan, count, end in ends}
