"""Which patients a run trains on, has labels of, and is tested on."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from octcadx.errors import UserError
from octcadx.experiments.grid import Split
from octcadx.study.leaks import kin_of
from octcadx.study.scans import Scan
from octcadx.study.study import Study


class Sides:
    """Patients who share pixels go together, and classes are spread evenly."""

    def __init__(self, study: Study) -> None:
        self.study, self._scans = study, study.scans.all()
        self._kin = kin_of(study, self._scans)

    def scans(self, split: Split) -> list[Scan]:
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

    def untaught(self, scans: Sequence[Scan], fraction: float, seed: int) -> set[int]:
        """The scans that lose their labels. A smaller fraction's patients are among a larger's."""
        training = [scan for scan in scans if scan.split != "test"]
        strata = self._strata(training, seed)
        kept = {g for some in strata for g in some[: math.ceil(fraction * len(some) - 1e-9)]}
        return {scan.id for scan in training if self._group(scan) not in kept}

    def _strata(self, scans: Sequence[Scan], seed: int) -> list[list[str]]:
        """By their worst class; shuffled within each."""
        worst: dict[str, int] = {}
        for scan in scans:
            group = self._group(scan)
            worst[group] = max(worst.get(group, -2), self._gravity[scan.id])
        strata = defaultdict(list)
        for group in sorted(worst, key=lambda g: hashlib.sha256(f"{seed} {g}".encode()).digest()):
            strata[worst[group]].append(group)
        return [strata[gravity] for gravity in sorted(strata)]

    def _group(self, scan: Scan) -> str:
        return self._kin[scan.owner]

    @cached_property
    def _gravity(self) -> dict[int, int]:
        counts, masked, settings = (
            self.study.labels.counts(),
            self.study.masks.index(),
            self.study.settings,
        )

        def of(scan: Scan) -> int:
            named = [name for name in (*counts.get(scan.id, ()), scan.pathology) if name]
            return max(map(settings.gravity, named), default=-1 if scan.id in masked else -2)

        return {scan.id: of(scan) for scan in self._scans}
