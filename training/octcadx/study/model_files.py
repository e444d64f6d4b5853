"""A model as one file for another study: safetensors, with its card in the header."""

import os
import re
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, numpy, safe_open

from octcadx.errors import UserError
from octcadx.files import write_new
from octcadx.language import tr
from octcadx.study.card import Card
from octcadx.study.config import RUN_CONFIG
from octcadx.study.models import Model, checksum_of
from octcadx.study.settings import Settings
from octcadx.study.study import Study
from octcadx.text import plain

MODEL_SUFFIX = ".octmodel"
MAX_MODEL_BYTES = 2_000_000_000
_KEY = "octcadx"
# timm would fetch a name such as 'hf-hub:...'.
_PLAIN_BACKBONE = re.compile(r"[a-z0-9_]+(\.[\w-]+)?")


class _Header(BaseModel):
    name: str
    window: int | None
    """The side of the patches that it learnt from; None if they were ready-cut."""
    card: Card


def export_model(study: Study, file: str | os.PathLike[str], model: str | None = None) -> Model:
    """Write the named model, or else the active one."""
    chosen = study.models.get(model)
    header = _Header(name=chosen.name, window=_window(study.settings), card=chosen.card)
    write_new(Path(file), numpy.save(chosen.read_weights(), {_KEY: header.model_dump_json()}))
    return chosen


def import_model(study: Study, file: str | os.PathLike[str]) -> Model:
    """Add an exported model to the study's list. It gives no verdict until it is made active."""
    if Path(file).stat().st_size > MAX_MODEL_BYTES:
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
    here = _window(study.settings)
    if card.role != "pretrained" and header.window and here and header.window != here:
        raise UserError(
            tr(
                "{file}: its patches are {window} pixels wide, and these {here}.",
                file=file,
                window=header.window,
                here=here,
            )
        )
    if card.role == "verdict":
        card = _in_the_terms_of(study.settings, card, Path(file))
    return study.models.adopt(config, card, weights)


def _window(settings: Settings) -> int | None:
    return None if settings.ready_cut else settings.window


def _in_the_terms_of(settings: Settings, card: Card, file: Path) -> Card:
    """With the study's spelling of each class. They must agree on which are high-risk."""
    ours = {plain(name): name for name in settings.classes}
    for name in card.classes:
        if plain(name) not in ours:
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
    classes = tuple(ours[plain(name)] for name in card.classes)
    return card.model_copy(
        update={
            "classes": classes,
            "high_risk": tuple(filter(settings.is_high_risk, classes)),
            "unlearnt": tuple(name for name in settings.classes if name not in classes),
        }
    )
