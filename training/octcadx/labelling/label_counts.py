"""Counts of a study's labels by class and by patient."""

from collections import Counter
from dataclasses import dataclass

from octcadx.language import tr, tr_noop
from octcadx.study.patients import Split
from octcadx.study.study import Study

_ENOUGH_PATIENTS = 5
"""With fewer patients in a class, a model may learn the patients instead of the tissue."""


@dataclass(frozen=True)
class PatientCounts:
    """The number of one patient's labels that have each answer."""

    patient: str | None
    split: Split
    labels: Counter[str]


@dataclass(frozen=True)
class LabelSummary:
    """The counts of a study's patch labels, and what the study still lacks."""

    patients: list[PatientCounts]
    """Each patient's counts, fewest labels first. Scans with no patient count as one patient."""
    labels: dict[Split, Counter[str]]
    """For each split, the number of labels that have each answer."""
    patients_with: dict[Split, Counter[str]]
    """For each split, the number of patients who have each answer."""
    missing: list[str]
    """Messages about classes with too few labels, and about patients with none."""

    @property
    def totals(self) -> list[tuple[str, Counter[str]]]:
        """The counts of each split, as titled rows for a table."""
        return [
            (tr("training labels"), self.labels["train"]),
            (tr("training patients"), self.patients_with["train"]),
            (tr("test labels"), self.labels["test"]),
            (tr("test patients"), self.patients_with["test"]),
        ]


def count_labels(study: Study) -> LabelSummary:
    """Count a study's patch labels by patient, split and answer.

    Returns a `LabelSummary`, whose `missing` says which classes and patients still need labels. A
    scan that has no split yet is counted with the training split.
    """
    by_scan, patients = study.labels.counts(), dict[str | None, PatientCounts]()
    for scan in study.scans.all():
        blank = PatientCounts(scan.patient, scan.split or "train", Counter())
        patients.setdefault(scan.patient, blank).labels.update(by_scan.get(scan.id, ()))
    labels: dict[Split, Counter[str]] = {"train": Counter(), "test": Counter()}
    patients_with: dict[Split, Counter[str]] = {"train": Counter(), "test": Counter()}
    for counts in patients.values():
        labels[counts.split].update(counts.labels)
        patients_with[counts.split].update(counts.labels.keys())

    classes, trained, missing = study.settings.classes, patients_with["train"], []
    for message, names in (
        (
            tr_noop("No training labels of {classes}."),
            [name for name in classes if not trained[name]],
        ),
        (
            tr_noop("Fewer than {enough} training patients have labels of {classes}."),
            [name for name in classes if 0 < trained[name] < _ENOUGH_PATIENTS],
        ),
        (
            tr_noop("No test labels of {classes}."),
            [name for name in classes if not labels["test"][name]],
        ),
    ):
        if names:
            missing.append(tr(message, classes=", ".join(names), enough=_ENOUGH_PATIENTS))
    if unlabelled := sum(not counts.labels for counts in patients.values()):
        missing.append(
            tr(
                "Patients with no label: {count:,} of {total:,}.",
                count=unlabelled,
                total=len(patients),
            )
        )
    ordered = sorted(
        patients.values(), key=lambda counts: (counts.labels.total(), counts.patient or "")
    )
    return LabelSummary(ordered, labels, patients_with, missing)
