"""The table of embedded patches that active learning works on.

It never holds a test patient's patch, so nothing that is built on it can learn from one.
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
from octcadx.labelling.random_sampling import group_by_patient
from octcadx.labelling.round_robin import Rows
from octcadx.splits.leakage import PatientGroups, patient_groups, training_scans
from octcadx.study.history import SCAN_CHANGES
from octcadx.study.scans import Scan
from octcadx.study.study import Study

UNLABELLED = -1
_ANNOTATION = np.dtype([("answer", "i4"), ("action", "i8"), ("accepted", "?"), ("confirmed", "?")])
_NO_ANNOTATION = np.array((UNLABELLED, 0, False, False), _ANNOTATION)
_SAMPLE_PATCHES, _SAMPLE_SCANS = 4000, 1000
_GROWTH = 1.25
"""The embedding is fitted again when the number of cached scans has grown by this factor."""
_FEW_SCANS, _CANDIDATE_SCANS = 50, 400


class _ScanRows(NamedTuple):
    windows: np.ndarray
    vectors: Vectors
    annotations: np.ndarray


_NO_ROWS = _ScanRows(
    np.empty((0, 5), int), np.empty((0, DIMENSIONS), np.float32), np.empty(0, _ANNOTATION)
)


class PatchTable:
    """The training patients' cached patches as arrays, with one row for each patch.

    `annotations["answer"]` is the index of a row's label among the study's answers, or UNLABELLED.
    `refresh` brings the arrays up to date with the study and its cache.
    """

    def __init__(self, study: Study, sampled: bool = False) -> None:
        """If `sampled`, only enough scans of a large study are loaded to fill the queue once."""
        self._study, self._cache, self._sampled = study, FeatureCache(study), sampled
        self.training: dict[int, Scan] = {}
        self.groups: PatientGroups = {}
        self.embedding: Embedding | None = None
        self._parts: dict[int, _ScanRows] = {}
        self._fitted_on: set[int] = set()
        self._action: int | None = None
        self._assemble()

    def __len__(self) -> int:
        return len(self.scan)

    @property
    def uncached(self) -> int:
        """The number of training scans that are not in the table."""
        return len(self.training) - len(self._parts)

    def refresh(self) -> bool:
        """Update the table, and return whether it changed. A new label rereads only its scan."""
        database, since = self._study.database, self._action
        action = database.last_action()
        if regrouped := since is None or database.has_changed(SCAN_CHANGES, since):
            # Sorted by digest, so that the order of the imports makes no difference.
            scans = sorted(
                training_scans(self._study, self._study.scans.all()), key=lambda s: s.digest
            )
            self.training = {scan.id: scan for scan in scans}
            self.groups = patient_groups(self._study)
        embedding, loaded = self.embedding, self._load() if regrouped or self.uncached else []
        relabelled = [] if since is None else self._study.labels.scans_changed_since(since)
        self._annotate({*loaded, *relabelled} & self._parts.keys())
        if reshaped := regrouped or bool(loaded) or embedding is not self.embedding:
            self._assemble()
        for scan in self._parts.keys() & relabelled:
            self.annotations[self.rows_of(scan)] = self._parts[scan].annotations
        self._action = action
        return reshaped or bool(relabelled)

    def has_scan(self, scan: int) -> bool:
        return scan in self._parts

    def rows_of(self, scan: int) -> Rows:
        return np.arange(*self._spans.get(scan, (0, 0)))

    def row_of(self, patch_id: PatchId) -> int | None:
        rows = self.rows_of(patch_id[0])
        in_frame: list[int] = rows[self.windows[rows, 0] == patch_id[1]].tolist()
        return next((row for row in in_frame if self.patch_id(row) == patch_id), None)

    def window(self, row: int) -> PatchWindow:
        return PatchWindow(*self.windows[row].tolist())

    def patch_id(self, row: int) -> PatchId:
        return int(self.scan[row]), *self._study.settings.cell_of(self.window(row))

    def _load(self) -> list[int]:
        self._parts = {key: part for key, part in self._parts.items() if key in self.training}
        cached, loaded = self._cache.digests(), []
        available = [s for s in self.training.values() if s.id in self._parts or s.digest in cached]
        splits_changed = not self._fitted_on <= self.training.keys()
        if splits_changed or len(available) > _GROWTH * len(self._fitted_on):
            digests = [scan.digest for scan in available]
            self.embedding = self._cache.embedding(digests, lambda: self._fit_embedding(available))
            self._parts = {}
            self._fitted_on = {scan.id for scan in available} if self.embedding else set()
        for scan in self._sample(available) if self._sampled else available:
            if scan.id not in self._parts and (stored := self._cache.read(scan.digest)):
                part, count = _NO_ROWS, len(stored.windows)
                if self.embedding and count:
                    vectors = self.embedding.transform(stored.features)
                    part = _ScanRows(stored.windows, vectors, np.full(count, _NO_ANNOTATION))
                self._parts[scan.id] = part
                loaded.append(scan.id)
        return loaded

    def _sample(self, scans: list[Scan]) -> list[Scan]:
        """Choose scans of the patients with the fewest labels, and some scans with each answer."""
        if len(scans) <= 2 * _CANDIDATE_SCANS:
            return scans
        counts = self._study.labels.counts()
        totals = Counter({scan: answers.total() for scan, answers in counts.items()})
        ordered = list(interleave_longest(*group_by_patient(scans, totals)))
        answers = self._study.settings.answers
        with_answer = ([s for s in ordered if answer in counts.get(s.id, ())] for answer in answers)
        return [
            *ordered[:_CANDIDATE_SCANS],
            *islice(interleave_longest(*with_answer), _CANDIDATE_SCANS),
        ]

    def _fit_embedding(self, scans: list[Scan]) -> Embedding | None:
        features, drifts, rng = list[np.ndarray](), [], np.random.default_rng(0)
        per_scan = _SAMPLE_PATCHES // max(min(len(scans), _SAMPLE_SCANS), 1)
        for scan in scans:
            if (stored := self._cache.read(scan.digest)) and len(stored.features):
                drifts.append(rng.permutation(stored.drifts)[:per_scan])
                if len(features) < _SAMPLE_SCANS:
                    features.append(rng.permutation(stored.features)[:per_scan])
        return Embedding.fit(np.concatenate(features), np.concatenate(drifts)) if features else None

    def _annotate(self, scans: set[int]) -> None:
        store, answers = self._study.labels, self._study.settings.answers
        labels = store.all() if len(scans) > _FEW_SCANS else [x for s in scans for x in store.of(s)]
        annotations: dict[int, dict[tuple[int, int], tuple[object, ...]]] = defaultdict(dict)
        tops = {scan: dict(self._parts[scan].windows[:, :2].tolist()) for scan in scans}
        for scan, window, answer, _, _, how, action in labels:
            top = tops.get(scan, {}).get(window.frame)
            if top is not None and window.is_level_with(top):
                annotation = answers.index(answer), action, how == "accepted", how == "confirmed"
                annotations[scan][window.frame, window.left] = annotation
        for scan in scans:
            part, blank = self._parts[scan], _NO_ANNOTATION.item()
            part.annotations[:] = [
                annotations[scan].get((f, x), blank) for f, _, x, *_ in part.windows.tolist()
            ]

    def _assemble(self) -> None:
        scans = [scan for scan in self.training.values() if scan.id in self._parts]
        parts = [self._parts[scan.id] for scan in scans]
        columns = map(np.concatenate, zip(_NO_ROWS, *parts, strict=True))
        self.windows, self.vectors, self.annotations = columns
        counts, patients = [len(part.annotations) for part in parts], dict[str, int]()
        numbers = [patients.setdefault(self.groups[scan.id], len(patients)) for scan in scans]
        self.scan = np.repeat(np.array([scan.id for scan in scans], int), counts)
        self.patient = np.repeat(np.array(numbers, int), counts)
        ends = zip(scans, counts, accumulate(counts), strict=True)
        self._spans = {scan.id: (end - count, end) for scan, count, end in ends}
