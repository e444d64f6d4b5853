"""Finding and loading pretrained weights, which are the only thing that is ever downloaded."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
from safetensors import SafetensorError
from safetensors.torch import load_file

from octcadx.errors import UserError
from octcadx.imaging.inputs import InputSpec
from octcadx.language import tr
from octcadx.learning.networks.backbones import make_encoder, pretrained_config
from octcadx.study.weights_origin import WeightsOrigin

FOLDER_VARIABLE = "OCTCADX_WEIGHTS"
_FILE = "model.safetensors"
_TIMEOUT_SECONDS = 60
# The SHA-256 checksums that the hub lists, so that these files are recognised offline.
_KNOWN_CHECKSUMS = {
    "timm/resnet18.a1_in1k": "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    "timm/resnet50.a1_in1k": "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    "timm/efficientnet_b0.ra_in1k": (
        "d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd"
    ),
    "timm/convnext_tiny.fb_in22k": (
        "2b40f8d53b566a8c08c0c75f93ff5ac6fa33bd213afb27ee40766af7ffe5943b"
    ),
    "timm/vit_small_patch14_dinov2.lvd142m": (
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081"
    ),
}
# timm's tags, such as 'a1_in1k' and 'fb_in22k_ft_in1k', but not 'laion2b_ft_in1k'.
_ONLY_IMAGENET = re.compile(r"((?!_ft_).)*in\d+k(_ft_in\d+k)*(_\d+)?")


def find_weights(backbone: str, folder: Path | None) -> Path:
    """Find the weights in the user's folder if one is named, or else in the hub's cache or hub."""
    repository = getattr(pretrained_config(backbone), "hf_hub_id", None)
    if not repository:
        raise UserError(
            tr(
                "{backbone} has no pretrained weights. Start from 'random' weights.",
                backbone=backbone,
            )
        )
    address = f"https://huggingface.co/{repository}"
    if named := folder or os.environ.get(FOLDER_VARIABLE):
        for file in (Path(named), Path(named, Path(repository).name, _FILE), Path(named, _FILE)):
            if file.is_file():
                return file
        raise UserError(
            tr(
                "The folder {folder} does not contain {file}. Copy that file from {address}.",
                folder=named,
                file=_FILE,
                address=address,
            )
        )

    # Without this, the hub's client also reports the torch version and its own usage.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    with suppress(FileNotFoundError):
        return Path(huggingface_hub.hf_hub_download(repository, _FILE, local_files_only=True))
    try:
        # Check the connection first: offline, the download would retry for half a minute.
        url = huggingface_hub.hf_hub_url(repository, _FILE)
        huggingface_hub.get_hf_file_metadata(url, token=False, timeout=_TIMEOUT_SECONDS)
        return Path(huggingface_hub.hf_hub_download(repository, _FILE, token=False))
    except Exception as error:  # the hub's client and its HTTP library raise many kinds
        raise UserError(
            tr(
                "The pretrained weights of {backbone} could not be downloaded. This computer may "
                "be offline. Connect it once and try again. Or copy {file} from {address} into a "
                "folder, and choose that folder as the weights folder. Or start from 'random' "
                "weights. Your labels are safe.",
                backbone=backbone,
                file=_FILE,
                address=address,
            )
        ) from error


def identify_weights(backbone: str, file: Path) -> WeightsOrigin:
    """Identify a weights file by its checksum, without contacting the hub."""
    config, checksum = pretrained_config(backbone), _sha256(file)
    expected = _KNOWN_CHECKSUMS.get(config.hf_hub_id)
    if expected is None:
        cached = huggingface_hub.try_to_load_from_cache(config.hf_hub_id, _FILE)
        expected = _downloaded_sha256(Path(cached)) if isinstance(cached, str) else None
    name = "ImageNet" if _ONLY_IMAGENET.fullmatch(config.tag or "") else config.hf_hub_id
    return WeightsOrigin(source=name if checksum == expected else None, sha256=checksum)


def _downloaded_sha256(cached: Path) -> str:
    """Return a cached file's intended checksum. A cache with symlinks has it in the file name."""
    name = cached.resolve().name
    return name if re.fullmatch(r"[0-9a-f]{64}", name) else _sha256(cached)


def _sha256(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def pretrained_encoder(backbone: str, spec: InputSpec, file: Path) -> Any:
    """Build an encoder for grey input, with every tensor from a colour classifier's weights."""
    try:
        return make_encoder(backbone, spec, load_file(file))
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(
            tr(
                "{file}: this file is damaged, or it is not the weights of {backbone}.",
                file=file,
                backbone=backbone,
            )
        ) from error
