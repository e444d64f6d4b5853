"""Loading a stored model's weights into a network."""

from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import nn

from octcadx.errors import UserError
from octcadx.imaging.appearance import AppearanceModel
from octcadx.language import tr
from octcadx.learning.networks.classifier import Classifier
from octcadx.learning.networks.folded import FoldedResNet, can_fold
from octcadx.study.card import CARD_MISMATCH, ModelCard
from octcadx.study.models import Weights

_APPEARANCE = "appearance."


class ModelSource(Protocol):
    """What is needed to run a model: a study's `Model`, or a `ModelInMemory`."""

    @property
    def card(self) -> ModelCard: ...
    @property
    def weights(self) -> Path: ...
    def read_weights(self) -> Weights: ...


class ModelInMemory(NamedTuple):
    """A model that is in no study."""

    weights: Path
    """The file to name in an error message."""
    card: ModelCard
    tensors: Weights

    def read_weights(self) -> Weights:
        return self.tensors


def join_members(members: Sequence[Weights]) -> Weights:
    """The first network keeps its names, so an ensemble can be the parent of a run."""
    return {
        f"member{number}.{name}" if number else name: tensor
        for number, member in enumerate(members)
        for name, tensor in member.items()
    }


def stored_classifiers(model: ModelSource, weights: Weights) -> list[Classifier]:
    """Return the model's networks, for inference only."""
    card = model.card
    if card.layout not in (None, card.layout_with(weights)):
        raise UserError(tr(CARD_MISMATCH, file=model.weights))
    card, networks = card.model_copy(update={"layout": None}), []
    for number in range(card.members):
        prefix = f"member{number}." if number else ""
        own = {
            name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)
        }
        networks.append(_classifier(ModelInMemory(model.weights, card, own)))
    return networks


def _classifier(model: ModelInMemory) -> Classifier:
    file, card, weights = model
    if can_fold(card.backbone):
        tensors = {
            name.removeprefix("encoder."): torch.from_numpy(w) for name, w in weights.items()
        }
        with suppress(KeyError, RuntimeError):  # the slow path below reports what is wrong
            network = Classifier(FoldedResNet(card.backbone, tensors), card.input, card.outputs)
            load_stored(network, model, weights, ("head",))
            return network
    network = Classifier(stored_encoder(file, card, weights), card.input, card.outputs)
    load_stored(network, model, weights, ("encoder", "head"))
    return network.eval()


def stored_encoder(file: Path, card: ModelCard, weights: Weights) -> Any:
    """Build the card's encoder, without loading its weights.

    The shapes are checked first, because a wrong card could name a network too large for memory.
    """
    from octcadx.learning.networks import backbones  # timm is slow to import

    try:
        backbone = backbones.canonical_backbone(card.backbone)
        needed = backbones.parameter_shapes(backbone, card.input)
        stored = {name.removeprefix("encoder."): array.shape for name, array in weights.items()}
        if card.layout in (None, card.layout_with(weights)) and needed.items() <= stored.items():
            return backbones.make_encoder(backbone, card.input)
    except UserError as error:
        raise UserError(f"{file}: {error}") from error
    except (AssertionError, AttributeError, ValueError) as error:  # timm refuses a name or size
        raise UserError(tr(CARD_MISMATCH, file=file)) from error
    raise UserError(tr(CARD_MISMATCH, file=file))


def load_stored(
    network: nn.Module, model: ModelSource, weights: Weights, parts: tuple[str, ...]
) -> None:
    load_parts(network, model.weights, weights, parts)


def load_parts(network: nn.Module, file: Path, weights: Weights, parts: Container[str]) -> None:
    """Load these parts of a network. A missing, extra or misshapen tensor raises `UserError`."""
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    stored, wanted = (
        {name: tensor for name, tensor in state.items() if name.partition(".")[0] in parts}
        for state in (tensors, network.state_dict())
    )
    shared = stored.keys() & wanted.keys()
    matching = {name for name in shared if stored[name].shape == wanted[name].shape}
    if mismatched := sorted((stored.keys() | wanted.keys()) - matching):
        raise UserError(
            tr(
                "{file}: {count} of {total} tensors are missing or do not fit the network, "
                "such as {example}. Choose another model.",
                file=file,
                count=len(mismatched),
                total=len(wanted),
                example=mismatched[0],
            )
        )
    network.load_state_dict(network.state_dict() | stored)


def appearance_tensors(appearance: AppearanceModel | None) -> Weights:
    """Return the appearance model's arrays, to be stored and exported with the weights."""
    arrays = vars(appearance) if appearance else {}
    return {_APPEARANCE + name: np.ascontiguousarray(array) for name, array in arrays.items()}


def stored_appearance(weights: Weights) -> AppearanceModel | None:
    names = (name for name in weights if name.startswith(_APPEARANCE))
    arrays = {name.removeprefix(_APPEARANCE): weights[name] for name in names}
    return AppearanceModel(**arrays) if arrays else None
