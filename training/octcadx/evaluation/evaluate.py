"""A model's figures on a study's test patients, and its models' on validation patients."""

from collections import defaultdict
from typing import Any

from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.vote import VERDICTS, Verdict
from octcadx.errors import UserError
from octcadx.evaluation.comparing import Comparison, compare_with
from octcadx.evaluation.figures import label_figures, proportions, two_way_counts
from octcadx.evaluation.overlap import segmentation_figures
from octcadx.jobs.scoring import Scoring, scorings
from octcadx.progress import Progress, silent, tracked
from octcadx.study.labels import Label
from octcadx.study.leaks import refuse_leaks
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study


def evaluate(study: Study, model: str | None = None, progress: Progress = silent) -> dict[str, Any]:
    """Patches against their labels, volumes against their pathology, or masks. Ready for JSON."""
    only_segments = study.models.active("segmentation") and not study.models.active()
    chosen = study.models.get(model, "segmentation" if only_segments else "verdict")
    scoring, segments = Scoring(study, chosen), chosen.role == "segmentation"
    labels = defaultdict(list)
    if not segments and study.models.working_as("verdict", model).card.task == "patches":
        for label in study.labels.all():
            if label.answer in study.settings.classes:
                labels[label.scan].append(label)
    known = study.masks.index() if segments else labels
    tested = [scan for scan in study.scans.all() if scan.split == "test"]
    scans = [scan for scan in tested if scan.id in known or (scan.pathology and not segments)]
    if not scans:
        truth = "a mask" if segments else "a label or pathology"
        raise UserError(f"{study.folder}: no test patient has {truth} to evaluate on.")
    refuse_leaks(study, chosen)
    with study.database.transaction() as sql:
        study.database.record(sql, "evaluate", model=chosen.id)
        sql.execute("UPDATE patients SET settled = 1 WHERE split = 'test'")
    report = {
        "model": chosen.name,
        "synthetic": chosen.card.synthetic or any(scan.synthetic for scan in scans),
        "patients": len({scan.patient for scan in scans}),
    }
    if segments:
        return report | segmentation_figures(scoring, scans, progress)
    return report | _verdict_figures(scoring, scans, labels, progress)


def compare_models(study: Study, progress: Progress = silent) -> Comparison:
    """The models that classify patches, on the same validation patients."""

    loaded = scorings(study)

    def predict(model: Model, scan: Scan) -> Prediction:
        stored = study.models.prediction(model, scan.digest)
        return stored or loaded(model).predict(study.scans.read(scan))

    return compare_with(study, predict, progress)


def _verdict_figures(
    scoring: Scoring, scans: list[Scan], labels: dict[int, list[Label]], progress: Progress
) -> dict[str, Any]:
    settings = scoring.study.settings
    scored, volumes, failures, asked = [], [], [], 0
    for scan in tracked(scans, "Scoring", progress):
        try:
            volume = scoring.read(scan)
        except UserError as error:
            failures.append(str(error))
            continue
        prediction, grid = scoring.predict(volume), settings.grid(volume)
        if scan.pathology:
            verdict = settings.vote(prediction).verdict
            volumes.append((settings.is_high_risk(scan.pathology), verdict))
        asked += len(labels[scan.id])
        for label in labels[scan.id]:
            if cell := grid.cell(label.window):
                scored.append((label.answer, prediction.probabilities[cell]))

    patch = label_figures(settings, scored)
    return {
        "classes": list(settings.classes),
        "patch": patch | {"unreadable": asked - patch["count"]},
        "volume": _volume_figures(volumes),
        "failures": failures,
    }


def _volume_figures(volumes: list[tuple[bool, Verdict]]) -> dict[str, Any]:
    """Only `high-risk` counts as positive, so an inadequate scan of a lesion is a miss."""
    truth, called = [high for high, _ in volumes], [v == "high-risk" for _, v in volumes]
    verdicts = {
        pathology: {verdict: volumes.count((high, verdict)) for verdict in VERDICTS}
        for pathology, high in (("high-risk", True), ("low-risk", False))
    }
    figures = proportions(**two_way_counts(truth, called))
    return {"count": len(volumes), **figures, "verdicts_by_pathology": verdicts}
