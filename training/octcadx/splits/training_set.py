"""Chooses the data that a run may train on, and the patients that it validates on."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from octcadx.diagnosis.qualification import MIN_LESIONS
from octcadx.errors import UserError
from octcadx.files import atomic_write
from octcadx.imaging.grid import PatchWindow
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress
from octcadx.runs.config import FinetuneTask
from octcadx.splits.duplicates import store_missing_frame_hashes
from octcadx.splits.leakage import PatientGroups, training_scans
from octcadx.study.patients import lock_all_patients, shuffle_key
from octcadx.study.runs import Run
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study

_VALIDATION_FRACTION = 0.12
_MAX_VALIDATION_FRACTION = 0.35
_MIN_VALIDATION_LABELS = 10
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

    @property
    def left_out(self) -> str:
        """A message about the excluded targets. Empty if there are none."""
        if not self.excluded:
            return ""
        message = _EXCLUDED.get(self.task, _EXCLUDED["patches"])
        remedy = tr("Enter the patient ID for these scans, with Edit or by importing a table.")
        return " ".join([tr(message, count=self.excluded), remedy])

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
        risks = _missing_risk_levels(settings, class_counts(self.labelled.values()))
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
            if label.answer in study.settings.classes:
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
    by_id = {scan.id: targets for scan, targets in chosen.labelled.items()}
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
    labelled = {s: targets[s.id] for s in wanted if s in safe}
    excluded += sum(len(targets[s.id]) for s in wanted if s.split != "test" and s not in safe)
    return TrainingSet(task, labelled, excluded)


def class_counts(targets: Iterable[list[TrainingTarget]]) -> Counter[str]:
    return Counter(target.answer for of_scan in targets for target in of_scan)


def _missing_risk_levels(settings: Settings, counts: Counter[str]) -> str:
    missing = []
    for message, high in (
        (tr_noop("a low-risk class ({classes})"), False),
        (tr_noop("a high-risk class ({classes})"), True),
    ):
        names = [name for name in settings.classes if settings.is_high_risk(name) == high]
        if not any(counts[name] for name in names):
            missing.append(tr(message, classes=", ".join(names)))
    return tr(" and of ").join(missing)


def validation_scans(
    settings: Settings,
    labelled: TargetsByScan,
    groups: PatientGroups,
    parent_groups: Container[str] = (),
    other_models: Sequence[Container[str]] = (),
) -> set[Scan]:
    """Choose whole groups that hold about an eighth of each class's targets, if they can be spared.

    The groups in `parent_groups` cannot validate, because a parent model was trained on them.
    `other_models` has the groups that each other model was trained on. The least used groups are
    chosen first, so that all the models can be compared.
    """
    scans_of = defaultdict(list)
    for scan in labelled:
        scans_of[groups[scan.id]].append(scan)
    total, validation, chosen = class_counts(labelled.values()), Counter[str](), set()
    for group in sorted(
        scans_of, key=lambda g: (sum(g in used for used in other_models), shuffle_key(g))
    ):
        counts = class_counts(labelled[scan] for scan in scans_of[group])
        wanted = any(validation[name] < _VALIDATION_FRACTION * total[name] for name in counts)
        lesions = [name for name in total if settings.is_high_risk(name)]
        if sum(validation[name] for name in lesions) < MIN_LESIONS:
            wanted |= any(counts[name] for name in lesions)
        can_spare = all(
            validation[name] + counts[name] <= _MAX_VALIDATION_FRACTION * total[name]
            for name in counts
        )
        if wanted and can_spare and group not in parent_groups:
            validation += counts
            chosen.update(scans_of[group])
    # Labels that are too few for calibration are better used for training.
    too_few = validation.total() < _MIN_VALIDATION_LABELS
    unusable = too_few or _missing_risk_levels(settings, validation)
    classifies = total.keys() <= set(settings.classes)
    return set() if unusable and classifies else chosen
