"""Fills the feature cache, starting with the scans that matter most."""

import time
from collections import Counter
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from more_itertools import interleave_longest

from octcadx.errors import UserError
from octcadx.labelling import cache
from octcadx.labelling.random_sampling import group_by_patient
from octcadx.splits.leakage import training_scans
from octcadx.study.scans import Scan
from octcadx.study.study import Study

if TYPE_CHECKING:
    from octcadx.learning.inference.features import FeatureExtractor

_SCANS_WITH_DRIFTS = 600
_BATCH_SECONDS = 2


class FeatureCacheFiller:
    """Extracts the patch features of training scans, and stores them in the feature cache."""

    def __init__(self, study: Study, weights: Path | None = None) -> None:
        self._study, self._cache, self._weights = study, cache.FeatureCache(study), weights
        self._cached_count = self._over_limit = 0
        self.errors: dict[int, str] = {}
        """Why each scan could not be read, by scan id."""

    def pending(self) -> list[Scan]:
        """List the scans to extract: the labelled ones, then a scan of each patient in turn.

        Scans for which the cache has no room are skipped, and removed from the cache.
        """
        cached = self._cache.digests()
        self._cached_count = len(cached)
        scans = training_scans(self._study, self._study.scans.all())
        if cached == {scan.digest for scan in scans}:
            return []
        labelled = self._study.labels.counts()
        done = Counter(scan.id for scan in scans if scan.digest in cached)
        # Each patient's cached scans come first, so that they use up that patient's first turns.
        ordered = interleave_longest(*(group[::-1] for group in group_by_patient(scans, done)))
        ranked = sorted(ordered, key=lambda scan: (scan.id not in labelled, not done[scan.id]))
        frames = accumulate(scan.frames for scan in ranked)
        kept = ranked[: sum(count <= cache.MAX_CACHED_FRAMES for count in frames)]
        self._over_limit = len(ranked) - len(kept)
        self._cache.discard(cached - {scan.digest for scan in kept})
        return [scan for scan in kept if not done[scan.id] and scan.id not in self.errors]

    def extract(self, scan: Scan) -> None:
        extractor = self._extractor
        try:
            volume = self._study.scans.read(scan)
        except UserError as error:
            self.errors[scan.id] = str(error)
            return
        grid = self._study.settings.grid(volume)
        features = extractor.extract(volume, grid, self._cached_count < _SCANS_WITH_DRIFTS)
        self._cache.store(scan.digest, features, volume.frames, grid)
        self._cached_count += 1

    def extract_some(self, first: int | None) -> tuple[int, int, list[str]]:
        """Work for about two seconds, starting with the scan whose id is `first`.

        Returns how many scans remain, how many are skipped for good, and the error messages.
        """
        pending = sorted(self.pending(), key=lambda scan: scan.id == first, reverse=True)
        end = time.monotonic() + _BATCH_SECONDS
        while pending and time.monotonic() < end:
            self.extract(pending.pop(0))
        return len(pending), self._over_limit + len(self.errors), list(self.errors.values())

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        from octcadx.learning.inference.features import FeatureExtractor

        try:
            return FeatureExtractor(self._weights)
        except UserError:  # offline, an earlier run may have named a folder with the weights
            named = [run.config.weights for run in self._study.runs.all() if run.config.weights]
            if self._weights or not named:
                raise
            return FeatureExtractor(named[-1])
