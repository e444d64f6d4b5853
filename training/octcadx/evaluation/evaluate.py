"""A model's figures on a study's test patients."""

from collections import defaultdict
from typing import Any

import numpy as np

from octcadx.diagnosis.vote import VERDICTS, Verdict
from octcadx.errors import UserError
from octcadx.evaluation.figures import patch_figures, proportions, two_way_counts
from octcadx.jobs.scoring import Scoring
from octcadx.progress import Progress, silent, tracked
from octcadx.study.models import Model
from octcadx.study.study import Study
from octcadx.study.training_set import doubtful_scans


def evaluate(study: Study, model: str | None = None, progress: Progress = silent) -> dict[str, Any]:
    """Patches against their labels, and volumes against their pathology. Ready for JSON."""
    scoring, settings = Scoring(study, study.models.get(model)), study.settings
    labels = defaultdict(list)
    for label in study.labels.all():
        if label.answer in settings.classes:
            labels[label.scan].append(label)
    scans = [s for s in study.scans.all() if s.split == "test" and (s.id in labels or s.pathology)]
    if not scans:
        raise UserError(f"{study.folder}: no test patient has a label or pathology to evaluate on.")
    _refuse_leaks(study, scoring.model)
    with study.database.transaction() as sql:
        study.database.record(sql, "evaluate", model=scoring.model.id)
        sql.execute("UPDATE patients SET settled = 1 WHERE split = 'test'")

    truth, rows, volumes, failures, unreadable = [], [], [], [], 0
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
        for label in labels[scan.id]:
            cell = grid.cell(label.window)
            if cell is None or np.isnan(prediction.probabilities[cell]).any():
                unreadable += 1
            else:
                truth.append(settings.classes.index(label.answer))
                rows.append(prediction.probabilities[cell])

    probabilities = np.reshape(rows, (len(rows), len(settings.classes)))
    patch = patch_figures(truth, probabilities, settings.risk_indices)
    return {
        "model": scoring.model.name,
        "synthetic": scoring.model.card.synthetic or any(scan.synthetic for scan in scans),
        "classes": list(settings.classes),
        "patients": len({scan.patient for scan in scans}),
        "patch": patch | {"unreadable": unreadable},
        "volume": _volume_figures(volumes),
        "failures": failures,
    }


def _refuse_leaks(study: Study, model: Model) -> None:
    scans = study.scans.all()
    doubtful = doubtful_scans(study.settings, scans)
    for scan in scans:
        if scan.split == "test" and model.card.seen.includes(scan):
            whose = f"is test patient {scan.patient}'s. Train a new model"
        elif scan in doubtful and model.card.seen.has_pixels(scan):
            whose = "may be a test patient's. Say whose it is, or train a new model"
        else:
            continue
        raise UserError(f"{scan.path}: '{model.name}' has seen this scan, which {whose}.")


def _volume_figures(volumes: list[tuple[bool, Verdict]]) -> dict[str, Any]:
    """Only `high-risk` counts as positive, so an inadequate scan of a lesion is a miss."""
    truth, called = [high for high, _ in volumes], [v == "high-risk" for _, v in volumes]
    verdicts = {
        pathology: {verdict: volumes.count((high, verdict)) for verdict in VERDICTS}
        for pathology, high in (("high-risk", True), ("low-risk", False))
    }
    figures = proportions(**two_way_counts(truth, called))
    return {"count": len(volumes), **figures, "verdicts_by_pathology": verdicts}
