"""Suggests which patches to label next, and which labels to check again."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from octcadx.errors import UserError
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.labelling.patch import CandidatePatch
from octcadx.language import tr, tr_noop
from octcadx.operations.features import FeatureCacheFiller
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.study.scans import Scan
from octcadx.study.study import Study

MAX_SUGGESTIONS = 1000
_MAX_UNLABELLED_FRAMES = 1000
"""How many frames one call adds to the cache, so that a large study takes a minute, not an hour."""


@dataclass(frozen=True)
class SuggestedPatch:
    """A patch to label or to check. Frames and patches are numbered from 0."""

    path: Path
    frame: int
    patch: int
    patient: str | None
    label: str | None
    """The label that the patch has now."""
    suggestion: str | None
    """The class that the live model predicts, once there are labels of two classes."""


def suggest(
    study: Study,
    count: int = 20,
    test: bool = False,
    seed: int = 0,
    weights: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = no_progress,
    tell: Callable[[str], object] = print,
) -> list[SuggestedPatch]:
    """Return the training patients' unlabelled patches that are most useful to label, best first.

    Args:
        count: How many patches to return, from 1 to 1,000.
        test: Return test patients' patches instead, drawn at random and without suggestions.
        seed: The seed for the random choices.
        weights: A folder with the pretrained ImageNet weights, for a computer that is offline.
        tell: Called with each warning, such as for a scan that cannot be read.
    """
    if not 1 <= count <= MAX_SUGGESTIONS:
        raise UserError(tr("The count must be from 1 to {limit:,}.", limit=MAX_SUGGESTIONS))
    learner = ActiveLearner(study, seed, sampled=True)
    filler = FeatureCacheFiller(study, Path(weights) if weights else None)
    if not test:
        pending = filler.pending()
        labelled = study.labels.counts() if pending else {}
        frames = accumulate((s.frames if s.id not in labelled else 0 for s in pending), initial=0)
        frames_before = zip(pending, frames, strict=False)
        try:
            _extract(filler, [s for s, n in frames_before if n < _MAX_UNLABELLED_FRAMES], progress)
        except UserError as error:
            message = tr_noop("{error} Until this is fixed, patches are chosen at random.")
            tell(tr(message, error=error))
    patches = learner.test_queue(count) if test else learner.queue(count)
    _warn_of_skipped(filler.errors | learner.sampler.errors, tell)
    return _with_paths(study, patches)


def doubtful_labels(
    study: Study,
    weights: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = no_progress,
    tell: Callable[[str], object] = print,
) -> list[SuggestedPatch]:
    """Return up to 1,000 labelled training patches whose label may be wrong, most doubtful first.

    A label is doubtful if a model that is trained on the other patients disagrees with it.

    Args:
        weights: A folder with the pretrained ImageNet weights, for a computer that is offline.
        tell: Called with each warning, such as for a scan that cannot be read.
    """
    learner = ActiveLearner(study)
    filler = FeatureCacheFiller(study, Path(weights) if weights else None)
    labelled = study.labels.counts()
    _extract(filler, [scan for scan in filler.pending() if scan.id in labelled], progress)
    _warn_of_skipped(filler.errors, tell)
    return _with_paths(study, learner.doubtful_labels(MAX_SUGGESTIONS))


def _extract(filler: FeatureCacheFiller, scans: list[Scan], progress: ProgressCallback) -> None:
    for scan in track_progress(scans, tr("Preparing suggestions"), progress) if scans else ():
        filler.extract(scan)


def _warn_of_skipped(errors: Mapping[int, str], warn: Callable[[str], object]) -> None:
    for error in errors.values():
        warn(tr("A scan was skipped. {error}", error=error))


def _with_paths(study: Study, patches: list[CandidatePatch]) -> list[SuggestedPatch]:
    scans = {scan_id: study.scans.get(scan_id) for scan_id in {patch.scan for patch in patches}}
    return [
        SuggestedPatch(scans[scan].path, frame, patch, scans[scan].patient, label, suggestion)
        for (scan, frame, patch), _, label, suggestion in patches
    ]
