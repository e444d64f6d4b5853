"""The labels that a run may learn from, and the patients that it holds back to calibrate on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from octcadx.errors import UserError
from octcadx.scans.names import identify
from octcadx.study.labels import Label
from octcadx.study.patients import patient_key, shuffled_place
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study

_VALIDATION_SHARE = 0.12
_MOST_HELD_BACK = 0.35
_FEWEST_VALIDATION_LABELS = 10

Labelled = Mapping[Scan, list[Label]]


@dataclass(frozen=True)
class TrainingSet:
    labelled: Labelled
    doubtful: int
    """Labels left out since their scans may be a test patient's."""

    @property
    def left_out(self) -> str:
        if not self.doubtful:
            return ""
        return (
            f"{self.doubtful} labels are left out, as their scans may be a test patient's. "
            "Say whose they are, with Edit or a table."
        )


def doubtful_scans(settings: Settings, scans: Sequence[Scan]) -> set[Scan]:
    """Scans off the test side that may yet be a test patient's.

    Such a scan has no patient; or was once a test patient's; or its file is named for the same
    woman as a test scan's, and no person has said whose both are.
    """
    named = {scan: identify(scan.path, settings.name_patterns).patient for scan in scans}
    tested = [scan for scan in scans if scan.split == "test"]
    test_names = {(patient_key(name), s.patient_stated) for s in tested if (name := named[s])}

    def shares_name(scan: Scan) -> bool:
        name = patient_key(named[scan] or "")
        return (name, False) in test_names or (
            (name, True) in test_names and not scan.patient_stated
        )

    others = (scan for scan in scans if scan.split != "test")
    return {s for s in others if s.once_test or shares_name(s) or (tested and s.patient is None)}


def training_set(study: Study) -> TrainingSet:
    labels = study.labels.all()
    scans = {scan.id: scan for scan in study.scans.all()}
    doubted = doubtful_scans(study.settings, list(scans.values()))
    labelled, doubtful = defaultdict(list), 0
    for label in labels:
        scan = scans[label.scan]
        if scan.split == "test" or label.answer not in study.settings.classes:
            continue
        if scan in doubted:
            doubtful += 1
        else:
            labelled[scan].append(label)
    # In an order that does not depend on how the scans were imported.
    return TrainingSet(dict(sorted(labelled.items(), key=lambda item: item[0].digest)), doubtful)


def settled_training_set(study: Study) -> TrainingSet:
    """The set for a run. From here on, no patient changes sides."""
    with study.database.transaction() as sql:
        chosen = training_set(study)
        require_both_risks(study.settings, chosen)
        sql.execute("UPDATE patients SET settled = 1")
    return chosen


def class_counts(labels: Iterable[list[Label]]) -> Counter[str]:
    return Counter(label.answer for some in labels for label in some)


def lacking_labels(settings: Settings, counts: Counter[str]) -> str | None:
    """Why these labels cannot train a model; None if they can."""
    lacking = []
    for risk, high in (("low-risk", False), ("high-risk", True)):
        names = [name for name in settings.classes if settings.is_high_risk(name) == high]
        if not any(counts[name] for name in names):
            lacking.append(f"a {risk} class ({', '.join(names)})")
    if not lacking:
        return None
    return f"To train, label patches of {' and of '.join(lacking)} in training patients' scans."


def require_both_risks(settings: Settings, chosen: TrainingSet) -> None:
    if reason := lacking_labels(settings, class_counts(chosen.labelled.values())):
        raise UserError(f"{reason} {chosen.left_out}".strip())


def validation_scans(settings: Settings, labelled: Labelled) -> set[Scan]:
    """Whole patients with about an eighth of each class's labels, where they can be spared."""
    patients = defaultdict(list)
    for scan in labelled:
        patients[scan.patient or scan.digest].append(scan)
    total, held, chosen = class_counts(labelled.values()), Counter[str](), set()
    for patient in sorted(patients, key=shuffled_place):
        hers = class_counts(labelled[scan] for scan in patients[patient])
        wanted = any(held[name] < _VALIDATION_SHARE * total[name] for name in hers)
        if wanted and all(held[n] + hers[n] <= _MOST_HELD_BACK * total[n] for n in hers):
            held += hers
            chosen.update(patients[patient])
    # Too few to calibrate on are better used for fitting.
    enough = held.total() >= _FEWEST_VALIDATION_LABELS and not lacking_labels(settings, held)
    return chosen if enough else set()
