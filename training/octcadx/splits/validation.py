"""Chooses the patients that a run validates on."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence

from more_itertools import map_reduce

from octcadx.diagnosis.qualification import MIN_LESIONS
from octcadx.splits.leakage import PatientGroups
from octcadx.splits.training_set import TargetsByScan, class_counts, missing_risk_levels
from octcadx.study.patients import shuffle_key
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings

_VALIDATION_FRACTION = 0.12
_MAX_VALIDATION_FRACTION = 0.35
_MIN_VALIDATION_LABELS = 10


def validation_scans(
    settings: Settings,
    labelled: TargetsByScan,
    groups: PatientGroups,
    parent_groups: Container[str] = (),
    other_models: Sequence[Container[str]] = (),
) -> set[Scan]:
    """Choose whole groups that hold about an eighth of each class's targets, if they can be spared.

    The groups in `parent_groups` cannot validate, because a parent model was trained on them.
    `other_models` has the groups that each other model cannot be validated on. The least used
    groups are chosen first, so that all the models can be compared.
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
    classifies = total.keys() <= set(settings.classes)
    return set() if classifies and not can_calibrate(settings, validation) else chosen


def can_calibrate(settings: Settings, labels: Counter[str]) -> bool:
    return labels.total() >= _MIN_VALIDATION_LABELS and not missing_risk_levels(settings, labels)


def validation_folds(
    labelled: TargetsByScan, groups: PatientGroups, count: int, parent_groups: Container[str] = ()
) -> list[set[str]]:
    """Divide the groups into at most `count` folds, which share each class evenly.

    A group is in no fold if a parent model was trained on it, or if the fold's network would be
    left without one of the classes. If that leaves fewer than two folds, there is one empty fold.
    """
    total = class_counts(labelled.values())
    counts_of = map_reduce(
        labelled, lambda scan: groups[scan.id], labelled.__getitem__, class_counts
    )
    folds = [(set[str](), Counter[str]()) for _ in range(count)]
    for group in sorted(counts_of, key=lambda g: (-counts_of[g].total(), shuffle_key(g))):
        counts = counts_of[group]
        chosen, held = min(
            folds, key=lambda f: (sum(f[1][name] / total[name] for name in counts), f[1].total())
        )
        if group not in parent_groups and all(held[n] + counts[n] < total[n] for n in counts):
            chosen.add(group)
            held += counts
    used = [chosen for chosen, _ in folds if chosen]
    return used if len(used) > 1 else [set()]
