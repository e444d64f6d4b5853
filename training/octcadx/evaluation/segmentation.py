"""Evaluates a segmentation model against the test patients' masks."""

from octcadx.diagnosis.segmentation import IouAccumulator
from octcadx.errors import UserError
from octcadx.evaluation.levels import Evaluation, begin_evaluation, report_header
from octcadx.operations.score import StudyScorer
from octcadx.progress import ProgressCallback, track_progress
from octcadx.study.study import Study


def evaluate_segmenter(
    study: Study, scorer: StudyScorer, progress: ProgressCallback, external: bool
) -> Evaluation:
    """The IoU is measured at the scans' own resolution, over the frames that have a mask."""
    masked = study.masks.index()
    scans = [scan for scan in begin_evaluation(study, scorer.model, external) if scan.id in masked]
    if not scans:
        raise UserError(
            f"{study.folder}: no test patient has a mask to evaluate on. "
            "Paint or import masks for test patients."
        )
    overlap, frames, failures = IouAccumulator(), 0, {}
    for scan in track_progress(scans, "Segmenting", progress):
        try:
            predicted = scorer.segment(study.scans.read(scan)).regions
        except UserError as error:
            failures[scan.id] = str(error)
            continue
        for frame, mask in study.masks.of(scan.id).items():
            overlap.add(mask, predicted[frame])
            frames += 1
    report = report_header(scorer.model, scans, failures, external)
    report["segmentation"] = {
        "frames": frames,
        "iou": overlap.mean_iou,
        "iou_by_region": overlap.iou,
    }
    return Evaluation(study, report, [], failures)
