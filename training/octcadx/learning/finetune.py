"""Fine-tuning: from a study's labels and published weights to a stored, calibrated model."""

from importlib.metadata import version
from tempfile import TemporaryFile
from typing import Any

import torch
from pydantic import ValidationError
from safetensors.torch import save

from octcadx.errors import UserError, describe
from octcadx.learning import recipes
from octcadx.learning.calibration import fit_temperature
from octcadx.learning.examples import Example, Examples, TileFile
from octcadx.learning.fitting import fit_head, fit_network, window_features
from octcadx.learning.hardware import choose_device, seeded
from octcadx.learning.network import Classifier
from octcadx.learning.weights import find_weights, load_published
from octcadx.progress import Progress, Step, silent, tracked
from octcadx.study.card import Card, Seen
from octcadx.study.config import FinetuneConfig
from octcadx.study.models import Model
from octcadx.study.runs import Run
from octcadx.study.scans import Scan
from octcadx.study.study import Study
from octcadx.study.training_set import (
    Labelled,
    class_counts,
    lacking_labels,
    settled_training_set,
    validation_scans,
)


def finetune(study: Study, progress: Progress = silent, **options: Any) -> Model:
    """Train a model on the training patients' labels. `options` are FinetuneConfig's fields."""
    try:
        config = FinetuneConfig(**options)
    except ValidationError as error:
        raise UserError(describe(error)) from error
    return perform(study, study.runs.create(config), progress)


def perform(study: Study, run: Run, progress: Progress = silent) -> Model:
    config, settings = run.config, study.settings
    with (
        study.runs.performing(run, progress) as report,
        TemporaryFile() as scratch,
        seeded(config.seed),
    ):
        device = choose_device(config.device)
        chosen = settled_training_set(study)
        report(Step("Fetching published weights", 0, 1))
        published = find_weights(recipes.BACKBONE, config.weights)
        report(Step("Fetching published weights", 1, 1))

        size = recipes.PATCH_INPUT if settings.ready_cut else recipes.STRIP_INPUT
        file = TileFile(scratch, size, crop_first=settings.ready_cut)
        tiles, notes = _cut(study, chosen.labelled, file, report)
        labelled = {scan: chosen.labelled[scan] for scan in tiles}
        held = validation_scans(settings, labelled)
        counts = class_counts(labelled[scan] for scan in tiles if scan not in held)
        classes = [name for name in settings.classes if counts[name]]
        fitting = Examples(file, [e for s in tiles if s not in held for e in tiles[s]], classes)
        validation = Examples(file, [e for s in tiles if s in held for e in tiles[s]], classes)

        network = Classifier(recipes.BACKBONE, len(classes))
        load_published(network.encoder, recipes.BACKBONE, published)
        network.to(device)
        if config.recipe == "quick":
            epochs = 0
            fit_head(network, fitting, report)
        else:
            epochs = config.epochs or recipes.default_epochs(fitting.tiles)
            fit_network(network, fitting, epochs, report)
        temperature, accuracy = _validate(network, validation, report) if held else (None, None)

        card = Card(
            classes=tuple(classes),
            high_risk=tuple(filter(settings.is_high_risk, classes)),
            unlearnt=tuple(name for name in settings.classes if name not in classes),
            backbone=recipes.BACKBONE,
            input_size=size,
            crop_first=settings.ready_cut,
            recipe=config.recipe,
            epochs=epochs,
            seed=config.seed,
            device=device.type,
            versions={name: version(name) for name in ("napari-octcadx", "torch", "timm")},
            synthetic=any(scan.synthetic for scan in labelled),
            fitted_labels=dict(counts),
            validation_labels=dict(class_counts(labelled[scan] for scan in held)),
            validation_accuracy=accuracy,
            temperature=temperature,
            seen=Seen.of(labelled),
        )
        notes += [chosen.left_out] if chosen.doubtful else []
        weights = save({k: v.cpu().contiguous() for k, v in network.state_dict().items()})
        return study.models.add(run, card, weights, "\n".join(notes))


def _cut(
    study: Study, labelled: Labelled, file: TileFile, progress: Progress
) -> tuple[dict[Scan, list[Example]], list[str]]:
    """The tiles of each scan that can be read, and a message for each that cannot."""
    tiles, faults = {}, []
    for scan in tracked(labelled, "Reading scans", progress):
        try:
            tiles[scan] = file.add(study.scans.read(scan), labelled[scan])
        except UserError as error:
            faults.append(f"Left out {error}")
    if lacking_labels(study.settings, class_counts(labelled[scan] for scan in tiles)):
        raise UserError("\n".join([*faults, "Too few labels remain to train on."]))
    return tiles, faults


@torch.no_grad()
def _validate(network: Classifier, examples: Examples, progress: Progress) -> tuple[float, float]:
    """The temperature and the accuracy on patients that the network was not fitted to."""
    features = window_features(network, examples, "Calibrating", progress)
    logits = network.head(features.to(network.head.weight.device)).cpu()
    right = logits.argmax(dim=1) == examples.targets
    return fit_temperature(logits, examples.targets), float(right.float().mean())
