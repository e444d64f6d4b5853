"""Compares a study's models on validation patients whom none of them was trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from octcadx.diagnosis.prediction import Prediction
from octcadx.errors import StudyDamagedError, UserError
from octcadx.evaluation.metrics import patch_metrics
from octcadx.evaluation.results import Metrics
from octcadx.evaluation.windows import GridMatcher
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.splits.leakage import patient_groups
from octcadx.splits.out_of_fold import UnbiasedScans, unbiased_scans
from octcadx.splits.training_set import TargetsByScan, training_set
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study


@dataclass(frozen=True)
class ModelComparison:
    """The metrics of several models on the same patches. The dicts are keyed by model name."""

    patients: int
    labels: int
    """The number of labelled patches that the models were compared on."""
    synthetic: bool
    figures: dict[str, Metrics]
    """The patch metrics of each model that could be compared."""
    left_out: dict[str, str]
    """Why each of the other models could not be compared."""
    failures: list[str]
    """Error messages for scans that could not be scored."""
    origins: dict[str, str]
    """The run and the weights that each model started from."""

    @property
    def summary(self) -> str:
        """A sentence that says what the models were compared on."""
        if not self.figures:
            return tr("No model has validation patients. Label more patients, and fine-tune.")
        message = tr_noop(
            "Compared on {labels:,} labels of {patients:,} patients that no model was trained on."
        )
        if self.synthetic:
            message = tr_noop(
                "Compared on {labels:,} synthetic labels "
                "of {patients:,} patients that no model was trained on."
            )
        return tr(message, labels=self.labels, patients=self.patients)

    def remark(self, model: str) -> str:
        """Say how uncertain a model's accuracy is, or why the model was left out."""
        if interval := model in self.figures and self.figures[model]["intervals"]["accuracy"]:
            low, high = interval
            message = tr_noop("The accuracy's 95% confidence interval is {low:.0%} to {high:.0%}.")
            return tr(message, low=low, high=high)
        return self.left_out.get(model, "")


def compare_with(
    study: Study,
    predict: Callable[[Model, Scan], Prediction],
    progress: ProgressCallback = no_progress,
) -> ModelComparison:
    """Compare the patch classifiers. `predict` runs them, in this process or in a worker.

    The active model is taken first, and then the others from newest to oldest. A model is left
    out if it can be validated on none of the patients who remain.
    Labels off the grid are left out too.
    """
    labelled, groups = training_set(study).labelled, patient_groups(study)
    common, models, left_out = list(labelled), list[Model](), {}
    unbiased: dict[int, UnbiasedScans] = {}
    for model in sorted(study.models.all(), key=lambda model: (not model.active, -model.id)):
        try:
            if model.card.task != "patches":
                continue
        except UserError as error:
            left_out[model.name] = str(error)
            continue
        unbiased[model.id] = unbiased_scans(study, model, groups)
        if remaining := [scan for scan in common if scan in unbiased[model.id]]:
            common, models = remaining, [*models, model]
        elif models:
            left_out[model.name] = tr(
                "This model cannot be compared, "
                "because it was trained on all the validation patients."
            )
        else:
            left_out[model.name] = tr(
                "This model cannot be compared, "
                "because it was trained on all the labelled patients."
            )

    predictions, errors = dict[tuple[int, int], Prediction](), dict[int, str]()
    for model, scan in track_progress(
        [(m, s) for m in models for s in common], tr("Scoring"), progress
    ):
        try:
            prediction = unbiased[model.id].predict(scan, partial(predict, model))
            predictions[model.id, scan.id] = prediction.without_cam()
        except StudyDamagedError:
            raise
        except UserError as error:
            errors[model.id] = str(error)
    for model in models:  # a model that cannot be loaded must not block the others
        if not any((model.id, scan.id) in predictions for scan in common):
            left_out[model.name] = errors.pop(model.id)
    models = [model for model in models if model.name not in left_out]
    scored = [s for s in common if models and all((m.id, s.id) in predictions for m in models)]
    on_grid, unread = _labels_on_grid(
        study, labelled, {scan: predictions[models[0].id, scan.id] for scan in scored}
    )
    scored = [scan for scan in scored if on_grid.get(scan)]
    metrics = {
        model.name: _label_metrics(study, on_grid, {s: predictions[model.id, s.id] for s in scored})
        for model in models
    }
    return ModelComparison(
        len({groups[scan.id] for scan in scored}),
        max((m["count"] for m in metrics.values()), default=0),
        any(scan.synthetic for scan in scored),
        metrics,
        left_out,
        list(dict.fromkeys([*errors.values(), *unread])),
        {model.name: model.card.origin for model in models},
    )


def _labels_on_grid(
    study: Study, labelled: TargetsByScan, scored: dict[Scan, Prediction]
) -> tuple[TargetsByScan, list[str]]:
    """The labels that lie on their scan's grid, and a message for each scan that cannot be read."""
    matcher, on_grid, errors = GridMatcher(study), {}, []
    for scan, prediction in scored.items():
        try:
            on_grid[scan] = [
                t
                for t in labelled[scan]
                if t.window and matcher.is_on_grid(scan, t.window, prediction)
            ]
        except StudyDamagedError:
            raise
        except UserError as error:
            errors.append(str(error))
    return on_grid, errors


def _label_metrics(
    study: Study, labelled: TargetsByScan, scored: dict[Scan, Prediction]
) -> Metrics:
    """Unreadable patches are left out."""
    settings = study.settings
    pairs = [
        (settings.classes.index(answer), prediction.probabilities[settings.cell_of(window)])
        for scan, prediction in scored.items()
        for answer, window, _ in labelled[scan]
        if window
    ]
    readable = [(label, row) for label, row in pairs if not np.isnan(row).any()]
    rows = np.reshape([row for _, row in readable], (-1, len(settings.classes)))
    return patch_metrics([label for label, _ in readable], rows, settings.risk_indices)
