"""Scores a study's scans, or other files. torch is loaded only if a result is not yet stored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from octcadx.clinic import exam_text
from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.new_device import DeviceMonitor
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.segmentation import Segmentation
from octcadx.diagnosis.verdict import check_frame_count
from octcadx.diagnosis.vote import Verdict
from octcadx.errors import UserError
from octcadx.imaging.grid import PatchGrid
from octcadx.imaging.threads import prefetch
from octcadx.language import tr
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.discovery import Paths, as_paths, find_scans
from octcadx.scans.names import parse_scan_name
from octcadx.scans.reading import read_volume
from octcadx.scans.volume import Volume
from octcadx.study.exams.verdict_inputs import (
    device_monitor_for,
    frames_expected_of,
    patient_of,
    verdict_policy_for,
)
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study

if TYPE_CHECKING:
    from octcadx.learning.inference.scorer import Scorer, Segmenter

_LOADED_MODELS = 3


@dataclass(frozen=True, eq=False)
class ScoreResult:
    """What a model found in one volume."""

    path: Path
    verdict: Verdict | None = None
    """'high-risk', 'review', 'inadequate' or 'low-risk'. None if the file could not be read."""
    risk: NDArray[np.float64] | None = None
    """The heat matrix, of shape (frames, patches), with NaN for an unreadable patch."""
    synthetic: bool = False
    """Whether the scan comes from the simulator."""
    classes: tuple[str, ...] = ()
    """The classes that the model found in the volume."""
    reason: str | None = None
    """What was not read, and why the verdict is not what the heat matrix alone would give."""
    error: str | None = None
    """Why the file could not be read."""


class StudyScorer:
    """Runs one model on volumes. Each result is computed once, and then stored in the study."""

    def __init__(self, study: Study, model: Model) -> None:
        self.study, self.model = study, model

    def read(self, source: Scan | Path) -> Volume:
        if isinstance(source, Scan):
            return self.study.scans.read(source)
        volume, name = (
            read_volume(source),
            parse_scan_name(source, self.study.settings.name_patterns),
        )
        return volume if volume.patient else replace(volume, patient=name.patient)

    def predict(self, volume: Volume) -> Prediction:
        stored = self.study.models.prediction(self.model, volume.digest)
        return stored or self.score_volume(volume)[0]

    def warm_up(self) -> None:
        """Load the model now, so that the first scan does not wait for it."""
        self._scorer  # noqa: B018

    def prepare(self, source: Scan | Path) -> tuple[Volume, PatchGrid | None]:
        """Read a scan and, unless it was scored before, lay out its patch grid."""
        volume = self.read(source)
        finding = self.study.findings.get(self.model.id, volume.digest)
        return volume, None if finding else self.study.settings.grid(volume)

    def score_volume(
        self, volume: Volume, grid: PatchGrid | None = None
    ) -> tuple[Prediction, VolumeFinding]:
        """Score a volume. The finding is for this volume alone, without regard to its exam."""
        study, model, digest = self.study, self.model, volume.digest
        # This comes first, so that a model with a damaged card gives no stored verdict either.
        policy = verdict_policy_for(study.settings, model.card)
        stored = study.models.prediction(model, digest)
        if stored and (finding := study.findings.get(model.id, digest)):
            return stored, finding
        grid = grid or study.settings.grid(volume)
        prediction = stored or self._scorer.predict(volume, grid)
        new_device = self._monitor.is_from_new_device(patient_of(study, volume), prediction.offset)
        finding = policy.finding(prediction, grid.commonest_defect, new_device)
        study.models.store(model, digest, prediction, finding)
        return prediction, finding

    def segment(self, volume: Volume) -> Segmentation:
        found = self.study.models.segmentation(self.model, volume.digest)
        if found is None:
            found = self._segmenter.segment(volume, self.study.settings.grid(volume))
            self.study.models.store(self.model, volume.digest, found)
        return found

    @cached_property
    def _monitor(self) -> DeviceMonitor:
        return device_monitor_for(self.study, self.model)

    @cached_property
    def _segmenter(self) -> Segmenter:
        from octcadx.learning.inference.scorer import Segmenter

        return Segmenter(self.model)

    @cached_property
    def _scorer(self) -> Scorer:
        from octcadx.learning.inference.scorer import Scorer

        return Scorer(self.model, self.study.settings.classes)


def cached_scorers(study: Study) -> Callable[[Model], StudyScorer]:
    """Return a function that gives a model's scorer, and keeps the last few models loaded.

    Several are needed, since a signed exam stays with the model that scored it.
    """
    return lru_cache(_LOADED_MODELS)(partial(StudyScorer, study))


def scans_to_read(study: Study, paths: Paths | None) -> list[Scan | Path]:
    """List the scans in these files and folders in the order given, or else all the study's."""
    settings = study.settings
    sources: list[Scan | Path] = [*study.scans.all()] if paths is None else []
    for given in as_paths(paths or ()):
        sources += list(find_scans(given, settings.name_patterns, settings.ready_cut)) or [given]
    return sources


def score(
    study: Study,
    paths: Paths | None = None,
    model: str | None = None,
    progress: ProgressCallback = no_progress,
) -> list[ScoreResult]:
    """Give each volume a heat matrix and a verdict.

    Args:
        paths: Files or folders to score, which are not imported. By default, the study's scans.
        model: A model's name. By default, the active model.

    Returns:
        A result for each volume, in the order given. A file that cannot be read raises no
        exception: its result has an `error` and no verdict.
    """
    scorer = StudyScorer(study, study.models.get_for_role("verdict", model))
    scores, sources = [], scans_to_read(study, paths)
    prepared = zip(
        track_progress(sources, tr("Scoring"), progress),
        prefetch(scorer.prepare, sources),
        strict=True,
    )
    for source, future in prepared:
        path = source if isinstance(source, Path) else source.path
        try:
            volume, grid = future.result()
        except UserError as error:
            scores.append(ScoreResult(path, error=str(error)))
            continue
        prediction, finding = scorer.score_volume(volume, grid)
        finding = check_frame_count(finding, len(volume.frames), frames_expected_of(study, volume))
        risk = prediction.probability_of(study.settings.risk_indices)
        reason = exam_text.verdict_reason(finding) or None
        scores.append(
            ScoreResult(path, finding.verdict, risk, volume.synthetic, finding.classes, reason)
        )
    return scores
