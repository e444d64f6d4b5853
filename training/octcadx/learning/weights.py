"""Published weights: the one thing that is ever downloaded."""

import os
from contextlib import suppress
from pathlib import Path

import huggingface_hub
import timm
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models import adapt_input_conv
from torch import nn

from octcadx.errors import UserError

FOLDER_VARIABLE = "OCTCADX_WEIGHTS"
_FILE = "model.safetensors"
_PATIENCE_SECONDS = 60


def find_weights(backbone: str, folder: Path | None) -> Path:
    """From the user's folder if she names one, else from the hub's cache, else from the hub."""
    repository = f"timm/{backbone}"
    address = f"https://huggingface.co/{repository}"
    if named := folder or os.environ.get(FOLDER_VARIABLE):
        for file in (Path(named), Path(named, backbone, _FILE), Path(named, _FILE)):
            if file.is_file():
                return file
        raise UserError(f"{named}: holds no {_FILE}. Copy that file from {address}.")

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
            f"The published weights of {backbone} could not be downloaded; there may be no "
            f"network. Connect once, or copy {_FILE} from {address} into a folder and give that "
            "as the weights folder. Your labels are safe."
        ) from error


def load_published(encoder: nn.Module, backbone: str, file: Path) -> None:
    """Fill every tensor of a one-channel encoder from a colour classifier's weights, or fail."""
    published = timm.get_pretrained_cfg(backbone)
    assert published is not None
    try:
        tensors = load_file(file)
        first = f"{published.first_conv}.weight"
        tensors[first] = adapt_input_conv(1, tensors[first])
        head = f"{published.classifier}."
        encoder.load_state_dict({k: v for k, v in tensors.items() if not k.startswith(head)})
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(f"{file}: damaged, or not the weights of {backbone}.") from error
