"""A segmenter's IoU on the test patients' masks."""

from typing import Any

from octcadx.diagnosis.segmentation import IouAccumulator
from octcadx.errors import UserError
from octcadx.operations.score import StudyScorer
from octcadx.progress import ProgressCallback, track_progress
from octcadx.study.scans import Scan
from octcadx.study.study import Study


def segmentation_metrics(
    study: Study, scoring: StudyScorer, scans: list[Scan], progress: ProgressCallback
) -> tuple[dict[str, Any], dict[int, str]]:
    """At the scans' own resolution, over the frames that have a mask. With each fault."""
    overlap, frames, failures = IouAccumulator(), 0, {}
    for scan in track_progress(scans, "Segmenting", progress):
        try:
            found = scoring.segment(study.scans.read(scan)).regions
        except UserError as error:
            failures[scan.id] = str(error)
            continue
        for frame, mask in study.masks.of(scan.id).items():
            overlap.add(mask, found[frame])
            frames += 1
    figures = {"frames": frames, "iou": overlap.mean_iou, "iou_by_region": overlap.iou}
    return figures, failures
