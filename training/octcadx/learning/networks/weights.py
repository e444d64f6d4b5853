"""Published weights: the one thing that is ever downloaded."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
from safetensors import SafetensorError
from safetensors.torch import load_file

from octcadx.errors import UserError
from octcadx.imaging.inputs import Input
from octcadx.language import tr
from octcadx.learning.networks.backbones import make_encoder, published_config

FOLDER_VARIABLE = "OCTCADX_WEIGHTS"
_FILE = "model.safetensors"
_PATIENCE_SECONDS = 60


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
