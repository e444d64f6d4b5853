"""Backbones by name: timm's, and the 3D U-Net's encoder."""

import re
from typing import Any

import timm
import torch
from torch import Tensor, nn

from octcadx.errors import UserError
from octcadx.imaging.inputs import InputSpec
from octcadx.language import tr
from octcadx.learning.networks.network import outputs_of
from octcadx.learning.networks.unet import Encoder3d
from octcadx.learning.networks.winograd import use_winograd

WIDTHS_3D = {"unet3d": 32, "unet3d_small": 8}
_SHORT = "_short"
"""After a ResNet's name: without its last stage."""
# timm has published weights for EfficientNet-B7 only under this name.
_ALIASES = {"efficientnet_b7": "tf_efficientnet_b7"}
_USUAL_SIZE, _LARGEST_NATIVE_SIZE = 224, 256
_PAST_THE_MAP = re.compile(r"head|classifier|^fc|pre_logits|attn_pool")


def known_backbone(typed: str) -> str:
    """The name as timm spells it, with the tag of its weights. 'ResNet-50' will do."""
    name = re.sub(r"-(?=\d)", "", typed.casefold()).replace("-", "_")
    if name in WIDTHS_3D:
        return name
    full = _ALIASES.get(name, name.replace(_SHORT, ""))
    try:
        if not timm.is_model(full) or (_SHORT in name and not re.match(r"resnet\d", name)):
            raise RuntimeError
        tag = published_config(full).tag
    except RuntimeError:
        raise UserError(
            tr("'{typed}' is not one of timm's backbones, nor unet3d.", typed=typed)
        ) from None
    return full.partition(".")[0] + _SHORT * (_SHORT in name) + (f".{tag}" if tag else "")


def published_config(backbone: str) -> Any:
    return timm.get_pretrained_cfg(backbone.replace(_SHORT, ""))


def fixed_size(backbone: str) -> int | None:
    """The side to give a backbone that takes squares of one size only, as most attention does."""
    if backbone in WIDTHS_3D or not (config := published_config(backbone)).fixed_input_size:
        return None
    native: int = config.input_size[-1]
    return native if native <= _LARGEST_NATIVE_SIZE else _USUAL_SIZE


def make_encoder(backbone: str, form: InputSpec, published: dict[str, Tensor] | None = None) -> Any:
    """A module with timm's `forward_features` and `feature_info`."""
    if backbone in WIDTHS_3D:
        return Encoder3d(len(form.channels), WIDTHS_3D[backbone])
    options: dict[str, Any] = {}
    if published is not None:
        # With its own classifier, or timm would not insist on every tensor.
        overlay = {"state_dict": published}
        options = {"in_chans": 1, "pretrained": True, "pretrained_cfg_overlay": overlay}
        options["num_classes"] = None
    encoder = _from_timm(backbone, form, **options)
    if published is not None and len(form.channels) == 2:
        _add_silent_channel(encoder.get_submodule(published_config(backbone).first_conv))
    _drop_classifier(encoder, form)
    use_winograd(encoder)
    return encoder


def needed_shapes(backbone: str, form: InputSpec) -> dict[str, tuple[int, ...]]:
    """Those of an encoder's parameters up to its feature map, found without taking memory."""
    try:
        with torch.device("meta"):
            bare = (
                make_encoder(backbone, form)
                if backbone in WIDTHS_3D
                else _from_timm(backbone, form)
            )
    except RuntimeError:  # a few of timm's need real numbers as they are built
        return {}
    return {
        name: tuple(one.shape)
        for name, one in bare.named_parameters()
        if not _PAST_THE_MAP.search(name.partition(".")[0])
    }


def _from_timm(backbone: str, form: InputSpec, **options: Any) -> Any:
    usual: dict[str, Any] = {"in_chans": len(form.channels), "num_classes": 0}
    usual |= {"img_size": form.size} if fixed_size(backbone) else {}
    encoder: Any = timm.create_model(backbone.replace(_SHORT, ""), **usual | options)
    if _SHORT in backbone:
        encoder.layer4, encoder.feature_info = nn.Identity(), encoder.feature_info[:-1]
    return encoder


def _add_silent_channel(first: Any) -> None:
    """The network starts out as published on the grey image, and learns to use the texture."""
    first.weight = nn.Parameter(torch.cat([first.weight, torch.zeros_like(first.weight)], dim=1))
    first.in_channels = 2


@torch.no_grad()
def _drop_classifier(encoder: Any, form: InputSpec) -> None:
    """Remove the layers past the feature map, such as VGG's 120 million weights."""
    suspects = {name: part for name, part in encoder.named_children() if _PAST_THE_MAP.search(name)}
    with outputs_of([inner for part in suspects.values() for inner in part.modules()]) as used:
        try:
            encoder.eval().forward_features(torch.zeros(1, len(form.channels), *[form.size] * 2))
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                tr(
                    "This backbone cannot take a size of {size}: {error}",
                    size=form.size,
                    error=error,
                )
            ) from error
    for name, part in suspects.items():
        if not any(inner in used for inner in part.modules()):
            setattr(encoder, name, nn.Identity())
