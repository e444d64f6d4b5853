"""A stored model's weights, into a network."""

from contextlib import suppress

import numpy as np
import torch
from torch import nn

from octcadx.errors import UserError
from octcadx.imaging.appearance import Appearance
from octcadx.language import tr
from octcadx.learning.networks.classifier import Classifier
from octcadx.learning.networks.folded import FoldedResNet, folds
from octcadx.study.models import Model, Weights

_APPEARANCE = "appearance."


def stored_classifier(model: Model, weights: Weights) -> Classifier:
    """Ready to score, and not to train."""
    card = model.card
    if folds(card.backbone):
        tensors = {
            name.removeprefix("encoder."): torch.from_numpy(w) for name, w in weights.items()
        }
        with suppress(KeyError, RuntimeError):  # the other way says what does not fit
            network = Classifier(
                FoldedResNet(card.backbone, tensors), card.input, len(card.classes)
            )
            load_stored(network, model, weights, ("head",))
            return network
    from octcadx.learning.networks.backbones import make_encoder  # timm is slow to import

    network = Classifier(make_encoder(card.backbone, card.input), card.input, len(card.classes))
    load_stored(network, model, weights, ("encoder", "head"))
    return network.eval()


def load_stored(network: nn.Module, model: Model, weights: Weights, parts: tuple[str, ...]) -> None:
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
                file=model.weights,
                count=len(unfit),
                total=len(wanted),
                example=unfit[0],
            )
        )
    network.load_state_dict(network.state_dict() | stored)


def appearance_tensors(appearance: Appearance | None) -> Weights:
    """They are kept with the weights, and so go wherever the model goes."""
    arrays = vars(appearance) if appearance else {}
    return {_APPEARANCE + name: np.ascontiguousarray(array) for name, array in arrays.items()}


def appearance_in(weights: Weights) -> Appearance | None:
    ours = (name for name in weights if name.startswith(_APPEARANCE))
    arrays = {name.removeprefix(_APPEARANCE): weights[name] for name in ours}
    return Appearance(**arrays) if arrays else None
