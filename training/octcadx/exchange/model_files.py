"""Exports a model as one safetensors file with its card in the header, and reads such files."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, numpy, safe_open

from octcadx.errors import UserError
from octcadx.files import write_new
from octcadx.imaging.appearance import FEATURE_COUNT
from octcadx.language import tr, tr_noop
from octcadx.runs.config import RUN_CONFIG, RunConfig
from octcadx.splits.exposure import with_signs
from octcadx.study.card import CARD_MISMATCH, ModelCard
from octcadx.study.models import Model, Weights, checksum_of
from octcadx.study.settings import Settings
from octcadx.study.study import Study
from octcadx.text import normalise_name

MODEL_SUFFIX = ".octmodel"
MAX_MODEL_BYTES = 2_000_000_000
_KEY = "octcadx"
_MIN_ID_LENGTH, _MAX_REGION, _CLOCK_POSITIONS = 3, 255, 12
# timm would fetch a name such as 'hf-hub:...'.
_LOCAL_BACKBONE = re.compile(r"[a-z0-9_]+(\.[\w-]+)?")
_MEMBER_HEAD = re.compile(r"member\d+\.head\.bias")


class _Header(BaseModel):
    name: str
    window: int | None
    """The width of the patches that the model was trained on. None if they were ready-cut."""
    card: ModelCard
    settings: Settings | None = None
    """The settings of the model's study, without its name patterns. None in format 4."""


class ModelFile(NamedTuple):
    """The checked contents of an exported model file."""

    path: Path
    config: RunConfig
    window: int | None
    card: ModelCard
    weights: Weights
    settings: Settings | None


def export_model(study: Study, file: str | os.PathLike[str], model: str | None = None) -> Model:
    """Write the model named `model`, or else the active one, to a new file. Returns that model.

    The file holds the weights and the card, and no patient ID in any form. Another study can add it
    with `import_model`.
    """
    chosen = study.models.get(model)
    card = chosen.card
    provenance = with_signs(study, card.seen).model_copy(update={"patients": frozenset()})
    parent = card.parent and _without_ids(study, card.parent)
    header = _Header(
        name=_without_ids(study, chosen.name),
        window=_window(study.settings),
        card=card.model_copy(update={"seen": provenance, "parent": parent}),
        settings=study.settings.model_copy(update={"name_patterns": ()}),
    )
    write_new(Path(file), numpy.save(chosen.read_weights(), {_KEY: header.model_dump_json()}))
    return chosen


def _without_ids(study: Study, name: str) -> str:
    """A model's name, or "model" if the name contains a patient ID."""
    normalised = normalise_name(name)
    for key in study.patients.all_keys():
        is_candidate = len(key) >= _MIN_ID_LENGTH and key in normalised
        if is_candidate and re.search(rf"(?<![a-z0-9]){re.escape(key)}(?![a-z0-9])", normalised):
            return "model"
    return name


def read_model_file(file: Path) -> ModelFile:
    """Read a model file, with every check that is possible without building the network."""
    if file.stat().st_size > MAX_MODEL_BYTES:
        message = tr_noop(
            "{file}: this file is too large. A model may have at most {limit:,} bytes."
        )
        raise UserError(tr(message, file=file, limit=MAX_MODEL_BYTES))
    try:
        with safe_open(file, "numpy") as opened:
            header = _Header.model_validate_json((opened.metadata() or {})[_KEY])
        card = header.card
        method = {"method": card.task} if card.role == "pretrained" else {}
        config = RUN_CONFIG.validate_python({"name": header.name[:100] or "imported"} | method)
        weights = numpy.load_file(file)
        finite = all(np.isfinite(tensor).all() for tensor in weights.values())
        if not (weights and finite and card.checksum == checksum_of(weights)):
            raise ValueError
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        message = tr_noop(
            "{file}: this file is not an exported model, is damaged, or comes from a later "
            "version of octcadx or from before 0.1.0."
        )
        raise UserError(tr(message, file=file)) from error
    if not _LOCAL_BACKBONE.fullmatch(card.backbone):
        raise UserError(
            tr("{file}: '{backbone}' is not a backbone's name.", file=file, backbone=card.backbone)
        )
    if not _is_consistent(card, weights):
        raise UserError(tr(CARD_MISMATCH, file=file))
    return ModelFile(file, config, header.window, card, weights, header.settings)


def _is_consistent(card: ModelCard, weights: Weights) -> bool:
    """Whether the card's fields agree with each other and with the weights."""
    appearance = {
        name: tensor.shape for name, tensor in weights.items() if name.startswith("appearance.")
    }
    full_appearance = {
        "appearance.mean": (FEATURE_COUNT,),
        "appearance.whitening": (FEATURE_COUNT, FEATURE_COUNT),
    }
    is_3d, rule = card.backbone.startswith("unet3d"), card.rule
    fits_role = {
        "verdict": len(set(map(normalise_name, card.classes))) == len(card.classes) > 1
        and is_3d == (card.task == "volumes")
        and not card.has_decoder,
        "segmentation": card.has_decoder and bool(card.regions),
        "pretrained": True,
    }
    return (
        card.layout in (None, card.layout_with(weights))
        and fits_role[card.role]
        and (card.role == "pretrained" or np.shape(weights.get("head.bias", 0)) == (card.outputs,))
        and card.members == 1 + sum(bool(_MEMBER_HEAD.fullmatch(name)) for name in weights)
        and card.dimensions == (3 if is_3d else 2)
        and all(0 <= region <= _MAX_REGION for region in card.regions)
        and appearance in ({}, full_appearance)
        and (not rule or (0 <= rule.threshold <= 1 and 0 <= rule.arms <= 4))
        and (not rule or 1 <= rule.volumes_needed <= _CLOCK_POSITIONS)
    )


def add_model_file(study: Study, contents: ModelFile) -> Model:
    """Add the model to a study, unless their patch widths or classes are incompatible."""
    file, config, window, card, weights, _ = contents
    study_window = _window(study.settings)
    if card.role != "pretrained" and window and study_window and window != study_window:
        message = tr_noop(
            "{file}: the model's patches are {window} pixels wide, but this study's are {here}."
        )
        raise UserError(tr(message, file=file, window=window, here=study_window))
    if card.role == "verdict":
        card = _with_study_classes(study.settings, card, file)
    return study.models.add_finished(config, card, weights)


def _window(settings: Settings) -> int | None:
    return None if settings.ready_cut else settings.window


def _with_study_classes(settings: Settings, card: ModelCard, file: Path) -> ModelCard:
    """The card with the study's spelling of each class. Their high-risk classes must agree."""
    study_classes = {normalise_name(name): name for name in settings.classes}
    for name in card.classes:
        if normalise_name(name) not in study_classes:
            message = tr_noop(
                "{file}: the model's class '{name}' is not one of this study's classes: {names}."
            )
            raise UserError(
                tr(message, file=file, name=name, names=", ".join(study_classes.values()))
            )
        if (name in card.high_risk) != settings.is_high_risk(name):
            message = tr_noop(
                "{file}: the model and this study disagree on whether '{name}' is high-risk."
            )
            raise UserError(tr(message, file=file, name=name))
    classes = tuple(study_classes[normalise_name(name)] for name in card.classes)
    return card.model_copy(
        update={
            "classes": classes,
            "high_risk": tuple(filter(settings.is_high_risk, classes)),
            "unlearnt": tuple(name for name in settings.classes if name not in classes),
        }
    )
