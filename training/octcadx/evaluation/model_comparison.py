"""A study's models side by side, on validation patients whom none of them has fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from octcadx.diagnosis.prediction import Prediction
from octcadx.errors import UserError
from octcadx.evaluation.metrics import label_metrics
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.splits.leakage import groups_trained_on, patient_groups
from octcadx.splits.training_set import Labelled, training_set
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study


@dataclass(frozen=True)
class ModelComparison:
    patients: int
    labels: int
    synthetic: bool
    figures: dict[str, dict[str, Any]]
    """By model, as `evaluate` gives them for patches."""
    left_out: dict[str, str]
    """By model, why it has none."""
    failures: list[str]
    origins: dict[str, str]
    """By model, the run and the weights that it started from."""

    @property
    def summary(self) -> str:
        if not self.figures:
            return tr("No model has validation patients. Label more patients, and fine-tune.")
        words = tr_noop(
            "On the same {labels:,} labels, of {patients:,} patients whom none of them has fitted."
        )
        if self.synthetic:
            words = tr_noop(
                "On the same {labels:,} synthetic labels, "
                "of {patients:,} patients whom none of them has fitted."
            )
        return tr(words, labels=self.labels, patients=self.patients)

    def remark(self, model: str) -> str:
        """Why it has no figures, or how little they may say."""
        if interval := model in self.figures and self.figures[model]["intervals"]["accuracy"]:
            low, high = interval
            return tr(
                "The 95% interval of its accuracy is {low:.0%} to {high:.0%}.", low=low, high=high
            )
        return self.left_out.get(model, "")


def compare_with(
    study: Study,
    predict: Callable[[Model, Scan], Prediction],
    progress: ProgressCallback = no_progress,
) -> ModelComparison:
    """The active model is always in; then the newest first, while some patient remains."""
    labelled, groups = training_set(study).labelled, patient_groups(study)
    shared, models, left_out = list(labelled), list[Model](), {}
    for model in sorted(study.models.all(), key=lambda model: (not model.active, -model.id)):
        try:
            if model.card.task != "patches":
                continue
        except UserError as error:
            left_out[model.name] = str(error)
            continue
        spent = groups_trained_on(study, model.card.seen, groups)
        if remaining := [scan for scan in shared if groups[scan.id] not in spent]:
            shared, models = remaining, [*models, model]
        elif models:
            left_out[model.name] = tr(
                "It has fitted all the patients who the others are compared on."
            )
        else:
            left_out[model.name] = tr("It has fitted all the patients who have labels.")

    predictions, faults = dict[tuple[int, int], np.ndarray](), dict[int, str]()
    for model, scan in track_progress(
        [(m, s) for m in models for s in shared], tr("Scoring"), progress
    ):
        try:
            predictions[model.id, scan.id] = predict(model, scan).probabilities
        except UserError as error:
            faults[model.id] = str(error)
    for model in models:  # one that cannot be loaded must not cost the others their patients
        if not any((model.id, scan.id) in predictions for scan in shared):
            left_out[model.name] = faults.pop(model.id)
    models = [model for model in models if model.name not in left_out]
    scored = [s for s in shared if models and all((m.id, s.id) in predictions for m in models)]
    figures = {
        model.name: _figures(study, labelled, {s: predictions[model.id, s.id] for s in scored})
        for model in models
    }
    return ModelComparison(
        len({groups[scan.id] for scan in scored}),
        max((one["count"] for one in figures.values()), default=0),
        any(scan.synthetic for scan in scored),
        figures,
        left_out,
        list(dict.fromkeys(faults.values())),
        {model.name: model.card.origin for model in models},
    )


def _figures(study: Study, labelled: Labelled, scored: dict[Scan, np.ndarray]) -> dict[str, Any]:
    pairs = [
        (answer, probabilities[study.settings.cell_of(window)])
        for scan, probabilities in scored.items()
        for answer, window, _ in labelled[scan]
        if window
    ]
    return label_metrics(study.settings, pairs)
