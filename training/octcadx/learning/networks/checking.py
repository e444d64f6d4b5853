"""Checking that a model's weights fit the network that its card describes.

`python -m octcadx.learning.networks.checking FILE LANGUAGE` checks a model file. It prints the
error as a JSON string, which is empty if the weights fit.
"""

import json
import sys
from pathlib import Path

from octcadx.errors import UserError
from octcadx.exchange.model_files import read_model_file
from octcadx.language import nearest_language, set_language
from octcadx.learning.networks.classifier import Classifier
from octcadx.learning.networks.network import Network, UNet
from octcadx.learning.networks.stored import load_parts, stored_encoder
from octcadx.study.card import ModelCard
from octcadx.study.models import Weights


def check_network(file: Path, card: ModelCard, weights: Weights) -> None:
    """Build the network and load its weights, as scoring or fine-tuning would."""
    encoder = stored_encoder(file, card, weights)
    network: Network
    if card.role == "verdict":
        network = Classifier(encoder, card.input, card.outputs)
    elif card.has_decoder:
        network = UNet(encoder, card.input, len(card.regions) or 1)
    else:
        network = Network(encoder, card.input)
    parts = {"encoder", "decoder"} | (set() if card.role == "pretrained" else {"head"})
    load_parts(network, file, weights, parts)


if __name__ == "__main__":
    set_language(nearest_language(sys.argv[2]))
    contents = read_model_file(path := Path(sys.argv[1]))
    try:
        check_network(path, contents.card, contents.weights)
    except UserError as error:
        print(json.dumps(str(error)))
    else:
        print(json.dumps(""))
