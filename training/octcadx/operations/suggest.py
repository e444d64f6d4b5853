"""What to label next, and which labels to look at again, as calls."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from octcadx.errors import UserError
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.labelling.patch import CandidatePatch
from octcadx.language import tr
from octcadx.operations.features import FeatureCacheFiller
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.study.scans import Scan
from octcadx.study.study import Study

MOST_SUGGESTED = 1000
_FRAMES_IN_A_CALL = 1000
"""Of unlabelled scans, so that a first call on a large study takes a minute and not an hour."""

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True)
class SuggestedPatch:
    path: Path
    frame: int
    patch: int
    patient: str | None
    label: str | None
    suggestion: str | None
    """The live model's, once it has labels of two classes."""


def suggest(
    study: Study,
    count: int = 20,
    test: bool = False,
    seed: int = 0,
    weights: Folder = None,
    progress: ProgressCallback = no_progress,
    tell: Callable[[str], object] = print,
) -> list[SuggestedPatch]:
    """Unlabelled patches of training patients, the most useful first; or of test patients."""
    if not 1 <= count <= MOST_SUGGESTED:
        raise UserError(tr("The count must be from 1 to {limit:,}.", limit=MOST_SUGGESTED))
    guide, measuring = (
        ActiveLearner(study, seed, sampled=True),
        FeatureCacheFiller(study, Path(weights) if weights else None),
    )
    if not test:
        waiting = measuring.waiting()
        labelled = study.labels.counts() if waiting else {}
        frames = accumulate(scan.frames * (scan.id not in labelled) for scan in waiting)
        before = zip(waiting, [0, *frames], strict=False)
        try:
            _measure(measuring, [s for s, n in before if n < _FRAMES_IN_A_CALL], progress)
        except UserError as error:
            tell(tr("{error} Until then, patches are drawn at random.", error=error))
    patches = guide.test_queue(count) if test else guide.queue(count)
    for fault in (measuring.faults | guide.sampler.faults).values():
        tell(tr("Left out {fault}", fault=fault))
    return _offered(study, patches)


def doubtful_labels(
    study: Study,
    weights: Folder = None,
    progress: ProgressCallback = no_progress,
    tell: Callable[[str], object] = print,
) -> list[SuggestedPatch]:
    """Training labels that a model fitted to the other patients' disputes, the worst first."""
    guide, measuring = (
        ActiveLearner(study),
        FeatureCacheFiller(study, Path(weights) if weights else None),
    )
    labelled = study.labels.counts()
    _measure(measuring, [scan for scan in measuring.waiting() if scan.id in labelled], progress)
    for fault in measuring.faults.values():
        tell(tr("Left out {fault}", fault=fault))
    return _offered(study, guide.doubtful(MOST_SUGGESTED))


def _measure(measuring: FeatureCacheFiller, scans: list[Scan], progress: ProgressCallback) -> None:
    for scan in track_progress(scans, tr("Measuring scans"), progress) if scans else ():
        measuring.measure(scan)


def _offered(study: Study, patches: list[CandidatePatch]) -> list[SuggestedPatch]:
    scans = {number: study.scans.get(number) for number in {patch.scan for patch in patches}}
    return [
        SuggestedPatch(scans[scan].path, frame, patch, scans[scan].patient, label, suggestion)
        for (scan, frame, patch), _, label, suggestion in patches
    ]
