"""Random sampling of patches, which needs neither features nor a model."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import numpy as np
from more_itertools import roundrobin

from octcadx.errors import UserError
from octcadx.imaging.grid import PatchGrid
from octcadx.labelling.patch import CandidatePatch, PatchId
from octcadx.study.patients import shuffle_key
from octcadx.study.scans import Scan
from octcadx.study.study import Study


class RandomPatchSampler:
    """Draws patches at random, evenly over patients."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._grids: dict[int, PatchGrid] = {}
        self.errors: dict[int, str] = {}
        """The error message of each scan that could not be read, by scan id."""

    def draw(
        self, scans: Sequence[Scan], count: int, skipped: Collection[PatchId]
    ) -> list[CandidatePatch]:
        """Return unlabelled, readable patches. Patients with the fewest labels come first."""
        asked = Counter({key: n.total() for key, n in self._study.labels.counts().items()})
        is_single_patch = self._study.settings.is_patch
        unfinished = [
            scan for scan in scans if not (is_single_patch(scan.frames) and asked[scan.id])
        ]
        asked.update(patch_id[0] for patch_id in skipped)
        streams = (
            roundrobin(*(self._patches(scan, skipped) for scan in patient_scans))
            for patient_scans in group_by_patient(unfinished, asked)
        )
        return list(islice(roundrobin(*streams), count))

    def _patches(self, scan: Scan, skipped: Collection[PatchId]) -> Iterator[CandidatePatch]:
        settings = self._study.settings
        if scan.id not in self._grids:
            try:
                self._grids[scan.id] = settings.grid(self._study.scans.read(scan))
            except UserError as error:
                self.errors[scan.id] = str(error)
                return
        grid = self._grids[scan.id]
        labelled = {grid.cell(label.window) for label in self._study.labels.of(scan.id)}
        rng = np.random.default_rng(int(scan.digest[:16], 16))
        for frame, patch in rng.permutation(np.argwhere(grid.readable)).tolist():
            if (frame, patch) not in labelled and (scan.id, frame, patch) not in skipped:
                yield CandidatePatch((scan.id, frame, patch), grid.window(frame, patch))


def group_by_patient(scans: Sequence[Scan], counts: Counter[int]) -> list[list[Scan]]:
    """Group scans by patient. Patients and their scans are ordered from the lowest count.

    Ties are broken in a fixed pseudo-random order.
    """
    patients = defaultdict(list)
    for scan in sorted(scans, key=lambda scan: (counts[scan.id], scan.digest)):
        patients[scan.patient_or_digest].append(scan)
    total = {
        name: sum(counts[scan.id] for scan in patient_scans)
        for name, patient_scans in patients.items()
    }
    return [patients[n] for n in sorted(patients, key=lambda n: (total[n], shuffle_key(n)))]
