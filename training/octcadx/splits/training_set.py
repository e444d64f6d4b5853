"""Chooses the data that a run may train on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from octcadx.errors import UserError
from octcadx.files import atomic_write
from octcadx.imaging.grid import PatchWindow
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress
from octcadx.runs.config import FinetuneTask
from octcadx.splits.duplicates import store_missing_frame_hashes
from octcadx.splits.leakage import training_scans
from octcadx.study.patients import lock_all_patients
from octcadx.study.runs import Run
from octcadx.study.scans import Scan
from octcadx.study.settings import UNUSABLE, Settings
from octcadx.study.study import Study

WINDOWS_PER_STRIP = 2
"""How many windows fit side by side in a typical frame."""
_EXCLUDED = {
    "pretraining": tr_noop(
        "{count} scans are left out, because they may belong to a test patient."
    ),
    "segmentation": tr_noop(
        "{count} masks are left out, because they may belong to a test patient."
    ),
    "patches": tr_noop("{count} labels are left out, because they may belong to a test patient."),
}

RunTask = FinetuneTask | Literal["pretraining"]


class TrainingTarget(NamedTuple):
    """One target in a scan: a patch's class, the scan's pathology, or the ID of a frame's mask.

    For pre-training, all fields are empty.
    """

    answer: str = ""
    window: PatchWindow | None = None
    mask: int | None = None


TargetsByScan = Mapping[Scan, list[TrainingTarget]]
_STORED = TypeAdapter(tuple[dict[int, list[TrainingTarget]], int])


@dataclass(frozen=True)
class TrainingSet:
    """The scans that a task may train on, each with its targets."""

    task: RunTask
    labelled: TargetsByScan
    excluded: int
    """The number of targets that were excluded, because they may belong to a test patient."""
    unusable: TargetsByScan = field(default_factory=dict)
    """The patches that a person has marked as unusable. They are not a class."""

    @property
    def left_out(self) -> str:
        """A message about the excluded targets. Empty if there are none."""
        if not self.excluded:
            return ""
        message = _EXCLUDED.get(self.task, _EXCLUDED["patches"])
        remedy = tr("Enter the patient ID for these scans, with Edit or by importing a table.")
        return " ".join([tr(message, count=self.excluded), remedy])

    def with_unusable(self) -> TargetsByScan:
        """The targets together with the unusable patches."""
        scans = sorted({*self.labelled, *self.unusable}, key=lambda scan: scan.digest)
        return {s: self.labelled.get(s, []) + self.unusable.get(s, []) for s in scans}

    def tile_count(self, crop_first: bool) -> tuple[int, int]:
        """The number of tiles, and about how many windows wide each one is."""
        targets = [(scan.id, target) for scan, own in self.labelled.items() for target in own]
        if self.task != "patches" or crop_first:
            return len(targets), 1
        return len({(scan, t.window.frame) for scan, t in targets if t.window}), WINDOWS_PER_STRIP

    def missing_data(self, settings: Settings) -> str | None:
        """A message that says what data is missing for training. None if nothing is missing."""
        if self.task == "pretraining":
            return None if self.labelled else tr("To pre-train, add scans of training patients.")
        if self.task == "segmentation":
            message = tr_noop("To train, paint or import masks for training patients' scans.")
            return None if self.labelled else tr(message)
        message = tr_noop("To train, label patches of {risks} in training patients' scans.")
        if self.task == "volumes":
            message = tr_noop(
                "To classify volumes, import pathology of {risks} for training patients."
            )
        risks = missing_risk_levels(settings, class_counts(self.labelled.values()))
        return tr(message, risks=risks) if risks else None

    def require(self, settings: Settings) -> None:
        """Raise a `UserError` if there is not enough data to train."""
        if reason := self.missing_data(settings):
            raise UserError(f"{reason} {self.left_out}".strip())


def training_set(study: Study, task: RunTask = "patches", only_counts: bool = False) -> TrainingSet:
    """The current training set. With `only_counts` it is much faster, but has no patch windows."""
    targets: dict[int, list[TrainingTarget]] = defaultdict(list)
    if task == "patches" and only_counts:
        for scan_id, counts in study.labels.counts().items():
            for name in counts.keys() & set(study.settings.classes):
                targets[scan_id] += [TrainingTarget(name)] * counts[name]
    elif task == "patches":
        for label in study.labels.all():
            if label.answer in (*study.settings.classes, UNUSABLE):
                targets[label.scan].append(TrainingTarget(label.answer, label.window))
    elif task == "segmentation":
        for scan_id, frames in study.masks.index().items():
            targets[scan_id] = [TrainingTarget(mask=number) for number in frames.values()]
    scans = study.scans.all()
    for scan in scans:
        if task == "pretraining":
            targets[scan.id] = [TrainingTarget()]
        elif task == "volumes" and scan.pathology in study.settings.classes:
            targets[scan.id] = [TrainingTarget(scan.pathology or "")]
    return _without_test_scans(study, task, scans, targets)


def locked_training_set(
    study: Study, run: Run, task: RunTask, progress: ProgressCallback = no_progress
) -> TrainingSet:
    """A run's training set, as it was when the run first started. That start locks all splits."""
    store_missing_frame_hashes(study, progress)
    file = run.training_set
    if file.exists():
        try:
            targets, excluded = _STORED.validate_json(file.read_bytes())
        except ValidationError as error:
            message = tr_noop(
                "{file}: this run's list of training data is damaged. Start a new run."
            )
            raise UserError(tr(message, file=file)) from error
        return _without_test_scans(study, task, study.scans.all(), targets, excluded)
    with study.database.transaction() as sql:
        chosen = training_set(study, task)
        chosen.require(study.settings)
        lock_all_patients(sql)
        study.runs.record_start(sql, run)
    by_id = {scan.id: targets for scan, targets in chosen.with_unusable().items()}
    atomic_write(file, _STORED.dump_json((by_id, chosen.excluded)))
    return chosen


def _without_test_scans(
    study: Study,
    task: RunTask,
    scans: Sequence[Scan],
    targets: Mapping[int, list[TrainingTarget]],
    excluded: int = 0,
) -> TrainingSet:
    safe = set(training_scans(study, scans))
    # In an order that does not depend on how the scans were imported.
    wanted = sorted((s for s in scans if s.id in targets), key=lambda scan: scan.digest)
    labelled, unusable = (defaultdict[Scan, list[TrainingTarget]](list) for _ in range(2))
    for scan in wanted:
        for target in targets[scan.id]:
            (unusable if target.answer == UNUSABLE else labelled)[scan].append(target)
    excluded += sum(len(x) for s, x in labelled.items() if s.split != "test" and s not in safe)
    return TrainingSet(
        task,
        {scan: own for scan, own in labelled.items() if scan in safe},
        excluded,
        {scan: own for scan, own in unusable.items() if scan in safe},
    )


def class_counts(targets: Iterable[list[TrainingTarget]]) -> Counter[str]:
    return Counter(target.answer for of_scan in targets for target in of_scan)


def missing_risk_levels(settings: Settings, counts: Counter[str]) -> str:
    missing = []
    for message, high in (
        (tr_noop("a low-risk class ({classes})"), False),
        (tr_noop("a high-risk class ({classes})"), True),
    ):
        names = [name for name in settings.classes if settings.is_high_risk(name) == high]
        if not any(counts[name] for name in names):
            missing.append(tr(message, classes=", ".join(names)))
    return tr(" and of ").join(missing)
