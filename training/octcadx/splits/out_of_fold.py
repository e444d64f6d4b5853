"""Which of a study's scans can validate a model, although it may have been trained on them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from octcadx.diagnosis.prediction import Prediction
from octcadx.splits.leakage import PatientGroups, groups_trained_on
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study


@dataclass(frozen=True)
class UnbiasedScans:
    """The scans that have a prediction from a network that was not trained on their patient."""

    groups: PatientGroups
    trained_on: set[str]
    out_of_fold: dict[int, Prediction]
    """By scan id, the predictions that were made while the scan's patient was held out."""

    def __contains__(self, scan: Scan) -> bool:
        return scan.id in self.out_of_fold or self.groups[scan.id] not in self.trained_on

    def predict(self, scan: Scan, by_model: Callable[[Scan], Prediction]) -> Prediction:
        return self.out_of_fold.get(scan.id) or by_model(scan)

    @property
    def excluded_groups(self) -> set[str]:
        """The groups that the model cannot be validated on."""
        return self.trained_on - {self.groups[scan_id] for scan_id in self.out_of_fold}


def unbiased_scans(study: Study, model: Model, groups: PatientGroups) -> UnbiasedScans:
    provenance, stored = model.card.seen, model.read_out_of_fold()
    scans = [scan for scan in study.scans.all() if scan.id in groups]
    # Two patients may have been found to be one since. Then one fold must have held out both.
    folds: dict[str, set[int | None]] = defaultdict(set)
    for scan in scans:
        if scan.digest in stored or provenance.was_trained_on(scan):
            folds[groups[scan.id]].add(stored[scan.digest].fold if scan.digest in stored else None)
    out_of_fold = {
        scan.id: stored[scan.digest].prediction
        for scan in scans
        if scan.digest in stored and len(folds[groups[scan.id]]) == 1
    }
    return UnbiasedScans(groups, groups_trained_on(study, provenance, groups), out_of_fold)
