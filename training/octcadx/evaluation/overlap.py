"""A segmenter's IoU on the test patients' masks."""

from typing import Any

from octcadx.diagnosis.segmentation import Overlap
from octcadx.errors import UserError
from octcadx.jobs.scoring import Scoring
from octcadx.progress import Progress, tracked
from octcadx.study.scans import Scan


def segmentation_figures(scoring: Scoring, scans: list[Scan], progress: Progress) -> dict[str, Any]:
    """At the scans' own resolution, over the frames that have a mask."""
    overlap, frames, failures = Overlap(), 0, []
    for scan in tracked(scans, "Segmenting", progress):
        try:
            found = scoring.segment(scoring.read(scan)).regions
        except UserError as error:
            failures.append(str(error))
            continue
        for frame, mask in scoring.study.masks.of(scan.id).items():
            overlap.add(mask, found[frame])
            frames += 1
    figures = {"frames": frames, "iou": overlap.mean_iou, "iou_by_region": overlap.iou}
    return {"segmentation": figures, "failures": failures}
