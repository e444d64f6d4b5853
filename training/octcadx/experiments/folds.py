"""Which patients a run trains on, has labels of, and is tested on."""

import hashlib
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

from more_itertools import map_reduce

from octcadx.errors import UserError
from octcadx.experiments.grid import Fold
from octcadx.runs.config import FinetuneTask
from octcadx.splits.leakage import patient_groups
from octcadx.study.scans import Scan
from octcadx.study.study import Study


class FoldSplitter:
    """Patients who share pixels go together, and classes are spread evenly."""

    def __init__(self, study: Study) -> None:
        self.study, self._scans = study, study.scans.all()
        self._groups, self._labels = patient_groups(study), study.labels.counts()
        self._taught: dict[FinetuneTask, Container[int]] = {
            "patches": self._labels,
            "volumes": {scan.id for scan in self._scans if scan.pathology},
            "segmentation": study.masks.index(),
        }

    def scans(self, split: Fold) -> list[Scan]:
        """A fold is cut from the training patients, and the test patients are left out."""
        if split.folds is None:
            return self._scans
        training = [scan for scan in self._scans if scan.split != "test"]
        if any(scan.patient is None for scan in training):
            raise UserError("Folds go by patient, and some scans have none. Say whose they are.")
        dealt = [group for stratum in self._strata(training, split.seed) for group in stratum]
        if len(dealt) < split.folds:
            raise UserError(f"There are {len(dealt)} training patients, for {split.folds} folds.")
        tested = set(dealt[split.fold :: split.folds])
        return [replace(s, split="test" if self._group(s) in tested else "train") for s in training]

    def untaught(
        self, scans: Sequence[Scan], task: FinetuneTask, fraction: float, seed: int
    ) -> set[int]:
        """The scans that lose their labels. A smaller fraction's patients are among a larger's,
        and every class keeps one patient."""
        training = [scan for scan in scans if scan.split != "test"]
        strata = self._strata([scan for scan in training if scan.id in self._taught[task]], seed)
        evenly = sorted((n / len(some), group) for some in strata for n, group in enumerate(some))
        kept = {group for _, group in evenly[: max(round(fraction * len(evenly)), len(strata))]}
        return {scan.id for scan in training if self._group(scan) not in kept}

    def _strata(self, scans: Sequence[Scan], seed: int) -> list[list[str]]:
        """By what there is to learn of them, and their worst class; shuffled within each."""
        strata = defaultdict(list)
        groups = map_reduce(scans, self._group)
        for group in sorted(groups, key=lambda g: hashlib.sha256(f"{seed} {g}".encode()).digest()):
            hers = groups[group]
            has = (any(scan.id in taught for scan in hers) for taught in self._taught.values())
            strata[*has, max(map(self._gravity, hers))].append(group)
        return [strata[key] for key in sorted(strata)]

    def _group(self, scan: Scan) -> str:
        return self._groups[scan.id]

    def _gravity(self, scan: Scan) -> int:
        named = *self._labels.get(scan.id, ()), scan.pathology
        return max(map(self.study.settings.gravity, named))
