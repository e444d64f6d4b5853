"""Building an encoder from a backbone's name: any timm model, or the 3D U-Net's encoder."""

import re
from typing import Any

import timm
import torch
from torch import Tensor, nn

from octcadx.errors import UserError
from octcadx.imaging.inputs import InputSpec
from octcadx.language import tr
from octcadx.learning.networks.network import capture_outputs
from octcadx.learning.networks.unet import Encoder3d
from octcadx.learning.networks.winograd import use_winograd

WIDTHS_3D = {"unet3d": 32, "unet3d_small": 8}
_SHORT = "_short"
"""The suffix of a ResNet without its last stage."""
# timm has pretrained weights for EfficientNet-B7 only under this name.
_ALIASES = {"efficientnet_b7": "tf_efficientnet_b7"}
_DEFAULT_SIZE, _MAX_NATIVE_SIZE = 224, 256
_HEAD_NAMES = re.compile(r"head|classifier|^fc|pre_logits|attn_pool")


def canonical_backbone(requested: str) -> str:
    """Return timm's spelling of a name such as 'ResNet-50', with the tag of its weights."""
    name = re.sub(r"-(?=\d)", "", requested.casefold()).replace("-", "_")
    if name in WIDTHS_3D:
        return name
    full = _ALIASES.get(name, name.replace(_SHORT, ""))
    try:
        if not timm.is_model(full) or (_SHORT in name and not re.match(r"resnet\d", name)):
            raise RuntimeError
        tag = pretrained_config(full).tag
    except RuntimeError:
        raise UserError(
            tr(
                "'{name}' is not a known backbone. Use the name of a timm model, or unet3d.",
                name=requested,
            )
        ) from None
    architecture = full.partition(".")[0] + (_SHORT if _SHORT in name else "")
    return f"{architecture}.{tag}" if tag else architecture


def pretrained_config(backbone: str) -> Any:
    return timm.get_pretrained_cfg(backbone.replace(_SHORT, ""))


def fixed_size(backbone: str) -> int | None:
    """Return the input size of a backbone that takes only one size, as most transformers do."""
    if backbone in WIDTHS_3D or not (config := pretrained_config(backbone)).fixed_input_size:
        return None
    native: int = config.input_size[-1]
    return native if native <= _MAX_NATIVE_SIZE else _DEFAULT_SIZE


def make_encoder(
    backbone: str, spec: InputSpec, pretrained: dict[str, Tensor] | None = None
) -> Any:
    """Build a module that has timm's `forward_features` and `feature_info`."""
    if backbone in WIDTHS_3D:
        return Encoder3d(len(spec.channels), WIDTHS_3D[backbone])
    options: dict[str, Any] = {}
    if pretrained is not None:
        # timm insists on every tensor only if the network keeps its own classifier.
        overlay = {"state_dict": pretrained}
        options = {"in_chans": 1, "pretrained": True, "pretrained_cfg_overlay": overlay}
        options["num_classes"] = None
    encoder = _from_timm(backbone, spec, **options)
    if pretrained is not None and len(spec.channels) == 2:
        _add_zero_channel(encoder.get_submodule(pretrained_config(backbone).first_conv))
    _drop_classifier(encoder, spec)
    use_winograd(encoder)
    return encoder


def parameter_shapes(backbone: str, spec: InputSpec) -> dict[str, tuple[int, ...]]:
    """Return the shapes of an encoder's parameters, without allocating memory for them."""
    try:
        with torch.device("meta"):
            encoder = (
                make_encoder(backbone, spec)
                if backbone in WIDTHS_3D
                else _from_timm(backbone, spec)
            )
    except RuntimeError:  # a few timm models cannot be built on the meta device
        return {}
    return {
        name: tuple(weight.shape)
        for name, weight in encoder.named_parameters()
        if not _HEAD_NAMES.search(name.partition(".")[0])
    }


def _from_timm(backbone: str, spec: InputSpec, **options: Any) -> Any:
    defaults: dict[str, Any] = {"in_chans": len(spec.channels), "num_classes": 0}
    defaults |= {"img_size": spec.size} if fixed_size(backbone) else {}
    encoder: Any = timm.create_model(backbone.replace(_SHORT, ""), **defaults | options)
    if _SHORT in backbone:
        encoder.layer4, encoder.feature_info = nn.Identity(), encoder.feature_info[:-1]
    return encoder


def _add_zero_channel(first: Any) -> None:
    """Add the texture channel with zero weights, so the pretrained behaviour is kept at first."""
    first.weight = nn.Parameter(torch.cat([first.weight, torch.zeros_like(first.weight)], dim=1))
    first.in_channels = 2


@torch.no_grad()
def _drop_classifier(encoder: Any, spec: InputSpec) -> None:
    """Remove the layers past the feature map, such as VGG's 120 million weights."""
    candidates = {name: part for name, part in encoder.named_children() if _HEAD_NAMES.search(name)}
    with capture_outputs(
        [inner for part in candidates.values() for inner in part.modules()]
    ) as used:
        try:
            encoder.eval().forward_features(torch.zeros(1, len(spec.channels), *[spec.size] * 2))
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                tr(
                    "This backbone does not accept an input size of {size} pixels. Choose "
                    "another size. Details: {error}",
                    size=spec.size,
                    error=error,
                )
            ) from error
    for name, part in candidates.items():
        if not any(inner in used for inner in part.modules()):
            setattr(encoder, name, nn.Identity())
