"""What to label next, and which labels to look at again, as calls."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from octcadx.errors import UserError
from octcadx.jobs.measuring import Measuring
from octcadx.labelling.guide import Guide
from octcadx.labelling.patch import Patch
from octcadx.language import tr
from octcadx.progress import Progress, silent, tracked
from octcadx.study.scans import Scan
from octcadx.study.study import Study

MOST_SUGGESTED = 1000
_FRAMES_IN_A_CALL = 1000
"""Of unlabelled scans, so that a first call on a large study takes a minute and not an hour."""

Folder = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Offered:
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
    progress: Progress = silent,
    tell: Callable[[str], object] = print,
) -> list[Offered]:
    """Unlabelled patches of training patients, the most useful first; or of test patients."""
    if not 1 <= count <= MOST_SUGGESTED:
        raise UserError(tr("The count must be from 1 to {limit:,}.", limit=MOST_SUGGESTED))
    guide, measuring = (
        Guide(study, seed, sampled=True),
        Measuring(study, Path(weights) if weights else None),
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
    progress: Progress = silent,
    tell: Callable[[str], object] = print,
) -> list[Offered]:
    """Training labels that a model fitted to the other patients' disputes, the worst first."""
    guide, measuring = Guide(study), Measuring(study, Path(weights) if weights else None)
    labelled = study.labels.counts()
    _measure(measuring, [scan for scan in measuring.waiting() if scan.id in labelled], progress)
    for fault in measuring.faults.values():
        tell(tr("Left out {fault}", fault=fault))
    return _offered(study, guide.doubtful(MOST_SUGGESTED))


def _measure(measuring: Measuring, scans: list[Scan], progress: Progress) -> None:
    for scan in tracked(scans, tr("Measuring scans"), progress) if scans else ():
        measuring.measure(scan)


def _offered(study: Study, patches: list[Patch]) -> list[Offered]:
    scans = {number: study.scans.get(number) for number in {patch.scan for patch in patches}}
    return [
        Offered(scans[scan].path, frame, patch, scans[scan].patient, label, suggestion)
        for (scan, frame, patch), _, label, suggestion in patches
    ]
