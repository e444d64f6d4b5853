"""Chooses the patients that each run trains on, has labels for, and is tested on."""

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
    """Stratified folds and label fractions. Patients who share pixels always stay together."""

    def __init__(self, study: Study) -> None:
        self.study, self._scans = study, study.scans.all()
        self._groups, self._labels = patient_groups(study), study.labels.counts()
        self._labelled: dict[FinetuneTask, Container[int]] = {
            "patches": self._labels,
            "volumes": {scan.id for scan in self._scans if scan.pathology},
            "segmentation": study.masks.index(),
        }

    def scans(self, split: Fold) -> list[Scan]:
        """Return the scans with a fold's splits. Folds leave out the study's test patients."""
        if split.folds is None:
            return self._scans
        training = [scan for scan in self._scans if scan.split != "test"]
        if any(scan.patient is None for scan in training):
            raise UserError(
                "Folds are made by patient, but some scans have no patient ID. "
                "Enter the patient ID for these scans."
            )
        groups = [group for stratum in self._strata(training, split.seed) for group in stratum]
        if len(groups) < split.folds:
            raise UserError(
                f"{len(groups)} training patients are too few for {split.folds} folds. "
                "Use fewer folds."
            )
        tested = set(groups[split.fold :: split.folds])
        return [replace(s, split="test" if self._group(s) in tested else "train") for s in training]

    def scans_to_unlabel(
        self, scans: Sequence[Scan], task: FinetuneTask, fraction: float, seed: int
    ) -> set[int]:
        """Return the ids of the scans whose labels are removed to leave a fraction of patients.

        A smaller fraction keeps a subset of a larger fraction's patients, and every class keeps
        at least one patient.
        """
        training = [scan for scan in scans if scan.split != "test"]
        strata = self._strata([scan for scan in training if scan.id in self._labelled[task]], seed)
        evenly = sorted((n / len(part), group) for part in strata for n, group in enumerate(part))
        kept = {group for _, group in evenly[: max(round(fraction * len(evenly)), len(strata))]}
        return {scan.id for scan in training if self._group(scan) not in kept}

    def _strata(self, scans: Sequence[Scan], seed: int) -> list[list[str]]:
        """Group patients by the kinds of label they have and their worst class, then shuffle."""
        strata = defaultdict(list)
        groups = map_reduce(scans, self._group)
        for group in sorted(groups, key=lambda g: hashlib.sha256(f"{seed} {g}".encode()).digest()):
            members = groups[group]
            kinds = (
                any(scan.id in labelled for scan in members) for labelled in self._labelled.values()
            )
            strata[*kinds, max(map(self._severity, members))].append(group)
        return [strata[key] for key in sorted(strata)]

    def _group(self, scan: Scan) -> str:
        return self._groups[scan.id]

    def _severity(self, scan: Scan) -> int:
        classes = *self._labels.get(scan.id, ()), scan.pathology
        return max(map(self.study.settings.severity, classes))
