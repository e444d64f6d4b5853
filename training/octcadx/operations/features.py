"""Filling the feature cache, the scans that matter most first."""

import time
from collections import Counter
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from more_itertools import interleave_longest

from octcadx.errors import UserError
from octcadx.labelling import cache
from octcadx.labelling.sampling import by_patient
from octcadx.splits.leakage import training_scans
from octcadx.study.scans import Scan
from octcadx.study.study import Study

if TYPE_CHECKING:
    from octcadx.learning.inference.features import FeatureExtractor

_SCANS_WITH_DRIFTS = 600
_STINT_SECONDS = 2


class FeatureCacheFiller:
    def __init__(self, study: Study, weights: Path | None = None) -> None:
        self._study, self._cache, self._weights = study, cache.FeatureCache(study), weights
        self._measured = self._beyond_cap = 0
        self.faults: dict[int, str] = {}
        """By scan, why it could not be read."""

    def waiting(self) -> list[Scan]:
        """Training patients' scans: the labelled ones, then a scan of each patient in turn.

        Those for which the cache has no room are left out, and go from it.
        """
        cached = self._cache.digests()
        self._measured = len(cached)
        scans = training_scans(self._study, self._study.scans.all())
        if cached == {scan.digest for scan in scans}:
            return []
        labelled = self._study.labels.counts()
        done = Counter(scan.id for scan in scans if scan.digest in cached)
        # Each patient's measured scans first, so that they take up her first turns.
        ordered = interleave_longest(*(hers[::-1] for hers in by_patient(scans, done)))
        ranked = sorted(ordered, key=lambda scan: (scan.id not in labelled, not done[scan.id]))
        frames = accumulate(scan.frames for scan in ranked)
        kept = ranked[: sum(count <= cache.MOST_FRAMES for count in frames)]
        self._beyond_cap = len(ranked) - len(kept)
        self._cache.discard(cached - {scan.digest for scan in kept})
        return [scan for scan in kept if not done[scan.id] and scan.id not in self.faults]

    def measure(self, scan: Scan) -> None:
        measurer = self._measurer
        try:
            volume = self._study.scans.read(scan)
        except UserError as error:
            self.faults[scan.id] = str(error)
            return
        grid = self._study.settings.grid(volume)
        measured = measurer.measure(volume, grid, self._measured < _SCANS_WITH_DRIFTS)
        self._cache.store(scan.digest, measured, volume.frames, grid)
        self._measured += 1

    def stint(self, first: int | None) -> tuple[int, int, list[str]]:
        """Measure for a moment. Returns how many scans remain, how many never will, and faults."""
        waiting = sorted(self.waiting(), key=lambda scan: scan.id == first, reverse=True)
        end = time.monotonic() + _STINT_SECONDS
        while waiting and time.monotonic() < end:
            self.measure(waiting.pop(0))
        return len(waiting), self._beyond_cap + len(self.faults), list(self.faults.values())

    @cached_property
    def _measurer(self) -> FeatureExtractor:
        from octcadx.learning.inference.features import FeatureExtractor

        try:
            return FeatureExtractor(self._weights)
        except UserError:  # a computer with no network may have been given them for a run
            named = [run.config.weights for run in self._study.runs.all() if run.config.weights]
            if self._weights or not named:
                raise
            return FeatureExtractor(named[-1])
