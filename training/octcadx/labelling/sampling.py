"""Patches drawn at random, evenly over patients. It needs no features, and asks no model."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import numpy as np
from more_itertools import roundrobin

from octcadx.errors import UserError
from octcadx.imaging.grid import PatchGrid
from octcadx.labelling.patch import CandidatePatch, PatchId
from octcadx.study.patients import shuffled_place
from octcadx.study.scans import Scan
from octcadx.study.study import Study


class RandomPatchSampler:
    def __init__(self, study: Study) -> None:
        self._study = study
        self._grids: dict[int, PatchGrid] = {}
        self.faults: dict[int, str] = {}
        """By scan, why it could not be read."""

    def draw(
        self, scans: Sequence[Scan], count: int, passed: Collection[PatchId]
    ) -> list[CandidatePatch]:
        """Unlabelled, readable patches. Those with the fewest labels come first."""
        asked = Counter({key: n.total() for key, n in self._study.labels.counts().items()})
        single = self._study.settings.is_patch
        unfinished = [scan for scan in scans if not (single(scan.frames) and asked[scan.id])]
        asked.update(place[0] for place in passed)
        streams = (
            roundrobin(*(self._patches(scan, passed) for scan in hers))
            for hers in by_patient(unfinished, asked)
        )
        return list(islice(roundrobin(*streams), count))

    def _patches(self, scan: Scan, passed: Collection[PatchId]) -> Iterator[CandidatePatch]:
        settings = self._study.settings
        if scan.id not in self._grids:
            try:
                self._grids[scan.id] = settings.grid(self._study.scans.read(scan))
            except UserError as error:
                self.faults[scan.id] = str(error)
                return
        grid = self._grids[scan.id]
        labelled = {settings.cell_of(label.window) for label in self._study.labels.of(scan.id)}
        rng = np.random.default_rng(int(scan.digest[:16], 16))
        for frame, patch in rng.permutation(np.argwhere(grid.readable)).tolist():
            if (frame, patch) not in labelled and (scan.id, frame, patch) not in passed:
                yield CandidatePatch((scan.id, frame, patch), grid.window(frame, patch))


def by_patient(scans: Sequence[Scan], counts: Counter[int]) -> list[list[Scan]]:
    """Patients, and each one's scans, from the lowest count; among equals, as if at random."""
    patients = defaultdict(list)
    for scan in sorted(scans, key=lambda scan: (counts[scan.id], scan.digest)):
        patients[scan.owner].append(scan)
    total = {name: sum(counts[scan.id] for scan in hers) for name, hers in patients.items()}
    return [patients[n] for n in sorted(patients, key=lambda n: (total[n], shuffled_place(n)))]
