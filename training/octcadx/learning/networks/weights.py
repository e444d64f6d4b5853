"""Starting weights: published ones, the one thing that is ever downloaded, or a stored model's."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from octcadx.errors import UserError
from octcadx.imaging.appearance import Appearance
from octcadx.imaging.inputs import Input
from octcadx.language import tr
from octcadx.learning.networks.backbones import make_encoder, published_config
from octcadx.study.models import Model, Weights

FOLDER_VARIABLE = "OCTCADX_WEIGHTS"
_FILE = "model.safetensors"
_PATIENCE_SECONDS = 60
_APPEARANCE = "appearance."


def find_weights(backbone: str, folder: Path | None) -> Path:
    """From the user's folder if she names one, else from the hub's cache, else from the hub."""
    repository = getattr(published_config(backbone), "hf_hub_id", None)
    if not repository:
        raise UserError(
            tr("{backbone} has no published weights. Start from 'random' ones.", backbone=backbone)
        )
    address = f"https://huggingface.co/{repository}"
    if named := folder or os.environ.get(FOLDER_VARIABLE):
        for file in (Path(named), Path(named, Path(repository).name, _FILE), Path(named, _FILE)):
            if file.is_file():
                return file
        raise UserError(
            tr(
                "{named}: holds no {file}. Copy that file from {address}.",
                named=named,
                file=_FILE,
                address=address,
            )
        )

    # Without this, the hub's client also reports the torch version and its own usage.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    with suppress(FileNotFoundError):
        return Path(huggingface_hub.hf_hub_download(repository, _FILE, local_files_only=True))
    try:
        # Asked once first: the download would retry a missing network for half a minute.
        url = huggingface_hub.hf_hub_url(repository, _FILE)
        huggingface_hub.get_hf_file_metadata(url, token=False, timeout=_PATIENCE_SECONDS)
        return Path(huggingface_hub.hf_hub_download(repository, _FILE, token=False))
    except Exception as error:  # the hub's client and its HTTP library raise many kinds
        raise UserError(
            tr(
                "The published weights of {backbone} could not be downloaded; "
                "there may be no network. Connect once, "
                "or copy {file} from {address} into a folder and give that as the weights folder; "
                "or start from 'random' weights. Your labels are safe.",
                backbone=backbone,
                file=_FILE,
                address=address,
            )
        ) from error


def published_encoder(backbone: str, form: Input, file: Path) -> Any:
    """An encoder for grey input, with every tensor from a colour classifier's weights."""
    try:
        return make_encoder(backbone, form, load_file(file))
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(
            tr("{file}: damaged, or not the weights of {backbone}.", file=file, backbone=backbone)
        ) from error


def load_stored(network: nn.Module, model: Model, parts: tuple[str, ...]) -> Weights:
    """Fill these parts of a network from a model. A tensor left over on either side is a fault."""
    arrays = model.read_weights()
    tensors = {name: torch.from_numpy(one) for name, one in arrays.items()}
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
    return arrays


def appearance_tensors(appearance: Appearance | None) -> Weights:
    """They are kept with the weights, and so go wherever the model goes."""
    arrays = vars(appearance) if appearance else {}
    return {_APPEARANCE + name: np.ascontiguousarray(array) for name, array in arrays.items()}


def appearance_in(weights: Weights) -> Appearance | None:
    ours = (name for name in weights if name.startswith(_APPEARANCE))
    arrays = {name.removeprefix(_APPEARANCE): weights[name] for name in ours}
    return Appearance(**arrays) if arrays else None
