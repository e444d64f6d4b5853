"""Labels counted by class and by patient, and what is missing."""

from collections import Counter
from dataclasses import dataclass

from octcadx.language import tr, tr_noop
from octcadx.study.patients import Split
from octcadx.study.study import Study

_ENOUGH_PATIENTS = 5
"""Of a class. With fewer, a model may learn the women instead of the tissue."""


@dataclass(frozen=True)
class PatientCounts:
    patient: str | None
    split: Split
    labels: Counter[str]


@dataclass(frozen=True)
class LabelSummary:
    patients: list[PatientCounts]
    """Those with the fewest labels first. Scans with no patient are counted as one."""
    labels: dict[Split, Counter[str]]
    patients_with: dict[Split, Counter[str]]
    missing: list[str]

    @property
    def totals(self) -> list[tuple[str, Counter[str]]]:
        """Rows for a table, with their titles."""
        return [
            (tr("training labels"), self.labels["train"]),
            (tr("training patients"), self.patients_with["train"]),
            (tr("test labels"), self.labels["test"]),
            (tr("test patients"), self.patients_with["test"]),
        ]


def count_labels(study: Study) -> LabelSummary:
    by_scan, patients = study.labels.counts(), dict[str | None, PatientCounts]()
    for scan in study.scans.all():
        blank = PatientCounts(scan.patient, scan.split or "train", Counter())
        patients.setdefault(scan.patient, blank).labels.update(by_scan.get(scan.id, ()))
    labels: dict[Split, Counter[str]] = {"train": Counter(), "test": Counter()}
    patients_with: dict[Split, Counter[str]] = {"train": Counter(), "test": Counter()}
    for one in patients.values():
        labels[one.split].update(one.labels)
        patients_with[one.split].update(one.labels.keys())

    classes, trained, missing = study.settings.classes, patients_with["train"], []
    for words, names in (
        (
            tr_noop("No training labels of {classes}."),
            [name for name in classes if not trained[name]],
        ),
        (
            tr_noop("Fewer than {enough} training patients with {classes}."),
            [name for name in classes if 0 < trained[name] < _ENOUGH_PATIENTS],
        ),
        (
            tr_noop("No test labels of {classes}."),
            [name for name in classes if not labels["test"][name]],
        ),
    ):
        if names:
            missing.append(tr(words, classes=", ".join(names), enough=_ENOUGH_PATIENTS))
    if bare := sum(not one.labels for one in patients.values()):
        missing.append(
            tr("Patients with no label: {count:,} of {total:,}.", count=bare, total=len(patients))
        )
    ordered = sorted(patients.values(), key=lambda one: (one.labels.total(), one.patient or ""))
    return LabelSummary(ordered, labels, patients_with, missing)
