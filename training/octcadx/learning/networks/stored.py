"""A stored model's weights, into a network."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from octcadx.errors import UserError
from octcadx.imaging.appearance import AppearanceModel
from octcadx.language import tr
from octcadx.learning.networks.classifier import Classifier
from octcadx.learning.networks.folded import FoldedResNet, folds
from octcadx.study.card import MISMATCH, ModelCard
from octcadx.study.models import Model, Weights

_APPEARANCE = "appearance."


def stored_classifier(model: Model, weights: Weights) -> Classifier:
    """Ready to score, and not to train."""
    card = model.card
    if folds(card.backbone) and card.layout in (None, card.layout_with(weights)):
        tensors = {
            name.removeprefix("encoder."): torch.from_numpy(w) for name, w in weights.items()
        }
        with suppress(KeyError, RuntimeError):  # the other way says what does not fit
            network = Classifier(
                FoldedResNet(card.backbone, tensors), card.input, len(card.classes)
            )
            load_stored(network, model, weights, ("head",))
            return network
    encoder = stored_encoder(model.weights, card, weights)
    network = Classifier(encoder, card.input, len(card.classes))
    load_stored(network, model, weights, ("encoder", "head"))
    return network.eval()


def stored_encoder(file: Path, card: ModelCard, weights: Weights) -> Any:
    """An empty one. It is built only if the weights can fill it, as a card may name a giant."""
    from octcadx.learning.networks import backbones  # timm is slow to import

    try:
        backbone = backbones.known_backbone(card.backbone)
        needed = backbones.needed_shapes(backbone, card.input)
        stored = {name.removeprefix("encoder."): one.shape for name, one in weights.items()}
        if card.layout in (None, card.layout_with(weights)) and needed.items() <= stored.items():
            return backbones.make_encoder(backbone, card.input)
    except UserError as error:
        raise UserError(f"{file}: {error}") from error
    except (AssertionError, AttributeError, ValueError) as error:  # timm's, of a name or a size
        raise UserError(tr(MISMATCH, file=file)) from error
    raise UserError(tr(MISMATCH, file=file))


def load_stored(network: nn.Module, model: Model, weights: Weights, parts: tuple[str, ...]) -> None:
    load_parts(network, model.weights, weights, parts)


def load_parts(network: nn.Module, file: Path, weights: Weights, parts: Container[str]) -> None:
    """Fill these parts of a network from a model. A tensor left over on either side is a fault."""
    tensors = {name: torch.from_numpy(one) for name, one in weights.items()}
    stored, wanted = (
        {name: tensor for name, tensor in state.items() if name.partition(".")[0] in parts}
        for state in (tensors, network.state_dict())
    )
    shared = stored.keys() & wanted.keys()
    fitting = {name for name in shared if stored[name].shape == wanted[name].shape}
    if unfit := sorted((stored.keys() | wanted.keys()) - fitting):
        raise UserError(
            tr(
                "{file}: {count} of {total} tensors are missing or do not fit the network, "
                "such as {example}. Choose another model.",
                file=file,
                count=len(unfit),
                total=len(wanted),
                example=unfit[0],
            )
        )
    network.load_state_dict(network.state_dict() | stored)


def appearance_tensors(appearance: AppearanceModel | None) -> Weights:
    """They are kept with the weights, and so go wherever the model goes."""
    arrays = vars(appearance) if appearance else {}
    return {_APPEARANCE + name: np.ascontiguousarray(array) for name, array in arrays.items()}


def appearance_in(weights: Weights) -> AppearanceModel | None:
    ours = (name for name in weights if name.startswith(_APPEARANCE))
    arrays = {name.removeprefix(_APPEARANCE): weights[name] for name in ours}
    return AppearanceModel(**arrays) if arrays else None
