"""A model as one file for another study: safetensors, with its card in the header."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, numpy, safe_open

from octcadx.errors import UserError
from octcadx.files import write_new
from octcadx.imaging.appearance import FIGURES
from octcadx.language import tr
from octcadx.runs.config import RUN_CONFIG, RunConfig
from octcadx.splits.exposure import with_signs
from octcadx.study.card import MISMATCH, ModelCard
from octcadx.study.models import Model, Weights, checksum_of
from octcadx.study.settings import Settings
from octcadx.study.study import Study
from octcadx.text import normalise_name

MODEL_SUFFIX = ".octmodel"
MAX_MODEL_BYTES = 2_000_000_000
_KEY = "octcadx"
_SHORTEST_TELLING_ID, _MOST_REGIONS, _CLOCK_POSITIONS = 3, 255, 12
# timm would fetch a name such as 'hf-hub:...'.
_PLAIN_BACKBONE = re.compile(r"[a-z0-9_]+(\.[\w-]+)?")


class _Header(BaseModel):
    name: str
    window: int | None
    """The side of the patches that it learnt from; None if they were ready-cut."""
    card: ModelCard


class ModelFile(NamedTuple):
    path: Path
    config: RunConfig
    window: int | None
    card: ModelCard
    weights: Weights


def export_model(study: Study, file: str | os.PathLike[str], model: str | None = None) -> Model:
    """Write the named model, or else the active one. The file has no patient's id, in any form."""
    chosen = study.models.get(model)
    card = chosen.card
    seen = with_signs(study, card.seen).model_copy(update={"patients": frozenset()})
    parent = card.parent and _without_ids(study, card.parent)
    header = _Header(
        name=_without_ids(study, chosen.name),
        window=_window(study.settings),
        card=card.model_copy(update={"seen": seen, "parent": parent}),
    )
    write_new(Path(file), numpy.save(chosen.read_weights(), {_KEY: header.model_dump_json()}))
    return chosen


def _without_ids(study: Study, name: str) -> str:
    """A person may have named a run after a patient."""
    spelt = normalise_name(name)
    for (key,) in study.database.rows("SELECT key FROM patients"):
        telling = len(key) >= _SHORTEST_TELLING_ID and key in spelt
        if telling and re.search(rf"(?<![a-z0-9]){re.escape(key)}(?![a-z0-9])", spelt):
            return "model"
    return name


def read_model_file(file: Path) -> ModelFile:
    """It refuses all that can be found wrong without building the network."""
    if file.stat().st_size > MAX_MODEL_BYTES:
        raise UserError(
            tr(
                "{file}: a model may have at most {limit:,} bytes.",
                file=file,
                limit=MAX_MODEL_BYTES,
            )
        )
    try:
        with safe_open(file, "numpy") as opened:
            header = _Header.model_validate_json((opened.metadata() or {})[_KEY])
        card = header.card
        method = {"method": card.task} if card.role == "pretrained" else {}
        config = RUN_CONFIG.validate_python({"name": header.name[:100] or "imported"} | method)
        weights = numpy.load_file(file)
        finite = all(np.isfinite(one).all() for one in weights.values())
        if not (weights and finite and card.checksum in (None, checksum_of(weights))):
            raise ValueError
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            tr("{file}: not an exported model, damaged, or from a later version.", file=file)
        ) from error
    if not _PLAIN_BACKBONE.fullmatch(card.backbone):
        raise UserError(
            tr("{file}: '{backbone}' is not a backbone's name.", file=file, backbone=card.backbone)
        )
    if not _is_coherent(card, weights):
        raise UserError(tr(MISMATCH, file=file))
    return ModelFile(file, config, header.window, card, weights)


def _is_coherent(card: ModelCard, weights: Weights) -> bool:
    looks = {name: one.shape for name, one in weights.items() if name.startswith("appearance.")}
    whole_looks = {"appearance.mean": (FIGURES,), "appearance.whitening": (FIGURES, FIGURES)}
    solid, rule = card.backbone.startswith("unet3d"), card.rule
    outputs = len(card.classes if card.role == "verdict" else card.regions)
    fits_role = {
        "verdict": len(set(map(normalise_name, card.classes))) == len(card.classes) > 1
        and solid == (card.task == "volumes")
        and not card.has_decoder,
        "segmentation": card.has_decoder and bool(card.regions),
        "pretrained": True,
    }
    return (
        card.layout in (None, card.layout_with(weights))
        and fits_role[card.role]
        and (card.role == "pretrained" or np.shape(weights.get("head.bias", 0)) == (outputs,))
        and card.dimensions == (3 if solid else 2)
        and all(0 <= region <= _MOST_REGIONS for region in card.regions)
        and looks in ({}, whole_looks)
        and (not rule or (0 <= rule.threshold <= 1 and 0 <= rule.arms <= 4))
        and (not rule or 1 <= rule.volumes_needed <= _CLOCK_POSITIONS)
    )


def adopt_model_file(study: Study, contents: ModelFile) -> Model:
    """It is refused if it would mislead this study."""
    file, config, window, card, weights = contents
    here = _window(study.settings)
    if card.role != "pretrained" and window and here and window != here:
        raise UserError(
            tr(
                "{file}: its patches are {window} pixels wide, and these {here}.",
                file=file,
                window=window,
                here=here,
            )
        )
    if card.role == "verdict":
        card = _in_the_terms_of(study.settings, card, file)
    return study.models.adopt(config, card, weights)


def _window(settings: Settings) -> int | None:
    return None if settings.ready_cut else settings.window


def _in_the_terms_of(settings: Settings, card: ModelCard, file: Path) -> ModelCard:
    """With the study's spelling of each class. They must agree on which are high-risk."""
    ours = {normalise_name(name): name for name in settings.classes}
    for name in card.classes:
        if normalise_name(name) not in ours:
            raise UserError(
                tr(
                    "{file}: its class '{name}' is not one of {names}.",
                    file=file,
                    name=name,
                    names=", ".join(ours.values()),
                )
            )
        if (name in card.high_risk) != settings.is_high_risk(name):
            raise UserError(
                tr(
                    "{file}: it and this study differ on whether '{name}' is high-risk.",
                    file=file,
                    name=name,
                )
            )
    classes = tuple(ours[normalise_name(name)] for name in card.classes)
    return card.model_copy(
        update={
            "classes": classes,
            "high_risk": tuple(filter(settings.is_high_risk, classes)),
            "unlearnt": tuple(name for name in settings.classes if name not in classes),
        }
    )
