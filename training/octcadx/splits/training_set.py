"""What a run may learn from, and the patients that it holds back to check itself on."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from octcadx.diagnosis.qualification import FEWEST_LESIONS
from octcadx.errors import UserError
from octcadx.files import atomic_write
from octcadx.imaging.grid import PatchWindow
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress
from octcadx.runs.config import FinetuneTask
from octcadx.splits.duplicates import store_missing_frame_hashes
from octcadx.splits.leakage import PatientGroups, training_scans
from octcadx.study.history import ActionKind
from octcadx.study.patients import shuffled_place
from octcadx.study.runs import Run
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study

_VALIDATION_SHARE = 0.12
_MOST_HELD_BACK = 0.35
_FEWEST_VALIDATION_LABELS = 10

RunTask = FinetuneTask | Literal["pretraining"]


class TrainingTarget(NamedTuple):
    """One thing to learn of a scan: a patch's class, its pathology, a frame's mask, or nothing."""

    answer: str = ""
    window: PatchWindow | None = None
    mask: int | None = None


Labelled = Mapping[Scan, list[TrainingTarget]]
_STORED = TypeAdapter(tuple[dict[int, list[TrainingTarget]], int])


@dataclass(frozen=True)
class TrainingSet:
    work: RunTask
    labelled: Labelled
    doubtful: int
    """Targets left out since their scans may be a test patient's."""

    @property
    def left_out(self) -> str:
        if not self.doubtful:
            return ""
        words = {
            "pretraining": tr_noop("{count} scans are left out, as they may be a test patient's."),
            "segmentation": tr_noop("{count} masks are left out, as they may be a test patient's."),
        }.get(self.work, tr_noop("{count} labels are left out, as they may be a test patient's."))
        remedy = tr("Say whose the scans are, with Edit or a table.")
        return " ".join([tr(words, count=self.doubtful), remedy])

    def lacking(self, settings: Settings) -> str | None:
        """Why this cannot train a model; None if it can."""
        if self.work == "pretraining":
            return None if self.labelled else tr("To pre-train, add scans of training patients.")
        if self.work == "segmentation":
            return (
                None if self.labelled else tr("To train, paint or import training patients' masks.")
            )
        risks = _lacking_risks(settings, class_counts(self.labelled.values()))
        if risks and self.work == "volumes":
            return tr(
                "To classify volumes, import training patients' pathology of {risks}.", risks=risks
            )
        return (
            tr("To train, label patches of {risks} in training patients' scans.", risks=risks)
            if risks
            else None
        )

    def require(self, settings: Settings) -> None:
        if reason := self.lacking(settings):
            raise UserError(f"{reason} {self.left_out}".strip())


def training_set(study: Study, work: RunTask = "patches", only_counts: bool = False) -> TrainingSet:
    """With `only_counts`, patches' targets have no windows, which is far quicker."""
    targets: dict[int, list[TrainingTarget]] = defaultdict(list)
    if work == "patches" and only_counts:
        for scan_id, counts in study.labels.counts().items():
            for name in counts.keys() & set(study.settings.classes):
                targets[scan_id] += [TrainingTarget(name)] * counts[name]
    elif work == "patches":
        for label in study.labels.all():
            if label.answer in study.settings.classes:
                targets[label.scan].append(TrainingTarget(label.answer, label.window))
    elif work == "segmentation":
        for scan_id, frames in study.masks.index().items():
            targets[scan_id] = [TrainingTarget(mask=number) for number in frames.values()]
    scans = study.scans.all()
    for scan in scans:
        if work == "pretraining":
            targets[scan.id] = [TrainingTarget()]
        elif work == "volumes" and scan.pathology in study.settings.classes:
            targets[scan.id] = [TrainingTarget(scan.pathology or "")]
    return _off_the_test_side(study, work, scans, targets)


def locked_training_set(
    study: Study, run: Run, work: RunTask, progress: ProgressCallback = no_progress
) -> TrainingSet:
    """A run's set, as it was when the run first began. From then on no patient changes sides."""
    store_missing_frame_hashes(study, progress)
    file = run.training_set
    if file.exists():
        targets, doubtful = _STORED.validate_json(file.read_bytes())
        return _off_the_test_side(study, work, study.scans.all(), targets, doubtful)
    with study.database.transaction() as sql:
        chosen = training_set(study, work)
        chosen.require(study.settings)
        sql.execute("UPDATE patients SET settled = 1")
        began = study.database.record(sql, ActionKind.RUN, run=run.id)
        sql.execute("UPDATE runs SET action = ? WHERE id = ?", (began, run.id))
    by_number = {scan.id: targets for scan, targets in chosen.labelled.items()}
    atomic_write(file, _STORED.dump_json((by_number, chosen.doubtful)))
    return chosen


def _off_the_test_side(
    study: Study,
    work: RunTask,
    scans: Sequence[Scan],
    targets: Mapping[int, list[TrainingTarget]],
    doubtful: int = 0,
) -> TrainingSet:
    safe = set(training_scans(study, scans))
    # In an order that does not depend on how the scans were imported.
    wanted = sorted((s for s in scans if s.id in targets), key=lambda scan: scan.digest)
    labelled = {s: targets[s.id] for s in wanted if s in safe}
    doubtful += sum(len(targets[s.id]) for s in wanted if s.split != "test" and s not in safe)
    return TrainingSet(work, labelled, doubtful)


def class_counts(targets: Iterable[list[TrainingTarget]]) -> Counter[str]:
    return Counter(target.answer for some in targets for target in some)


def _lacking_risks(settings: Settings, counts: Counter[str]) -> str:
    lacking = []
    for words, high in (
        (tr_noop("a low-risk class ({classes})"), False),
        (tr_noop("a high-risk class ({classes})"), True),
    ):
        names = [name for name in settings.classes if settings.is_high_risk(name) == high]
        if not any(counts[name] for name in names):
            lacking.append(tr(words, classes=", ".join(names)))
    return tr(" and of ").join(lacking)


def validation_scans(
    settings: Settings,
    labelled: Labelled,
    groups: PatientGroups,
    spent: Container[str] = (),
    rivals: Sequence[Container[str]] = (),
) -> set[Scan]:
    """Whole groups with about an eighth of each class's targets, where they can be spared.

    A `spent` group's labels were fitted by a parent model, so it can check nothing. `rivals` has
    the groups that each other model fitted: the least used come first, so that all can be compared.
    """
    patients = defaultdict(list)
    for scan in labelled:
        patients[groups[scan.id]].append(scan)
    total, held, chosen = class_counts(labelled.values()), Counter[str](), set()
    for patient in sorted(
        patients, key=lambda p: (sum(p in rival for rival in rivals), shuffled_place(p))
    ):
        hers = class_counts(labelled[scan] for scan in patients[patient])
        wanted = any(held[name] < _VALIDATION_SHARE * total[name] for name in hers)
        lesions = [name for name in total if settings.is_high_risk(name)]
        if sum(held[name] for name in lesions) < FEWEST_LESIONS:
            wanted |= any(hers[name] for name in lesions)
        spared = all(held[name] + hers[name] <= _MOST_HELD_BACK * total[name] for name in hers)
        if wanted and spared and patient not in spent:
            held += hers
            chosen.update(patients[patient])
    # Too few to calibrate on are better used for fitting.
    too_few = held.total() < _FEWEST_VALIDATION_LABELS or _lacking_risks(settings, held)
    classifies = total.keys() <= set(settings.classes)
    return set() if too_few and classifies else chosen
