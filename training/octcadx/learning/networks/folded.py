"""A fast ResNet for inference."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from octcadx.learning.networks import winograd

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}
_NAME = re.compile(r"resnet(18|34|50|101)(_short)?(\.[\w-]+)?")
_EPSILON = 1e-5


def can_fold(backbone: str) -> bool:
    return _NAME.fullmatch(backbone) is not None


class FoldedResNet(nn.Module):
    """A trained ResNet with batch norm folded into its convolutions. It does not need timm."""

    def __init__(self, backbone: str, tensors: Mapping[str, Tensor]) -> None:
        """`tensors` must have timm's names. A missing tensor raises KeyError."""
        super().__init__()
        depth, short, _ = _NAME.findall(backbone)[0]
        self.stem = _Convolution(tensors, "conv1", "bn1", 2)
        self.stages = nn.Sequential()
        for stage, blocks in enumerate(_BLOCKS[int(depth)][: 3 if short else 4]):
            strides = [2 if stage > 0 and n == 0 else 1 for n in range(blocks)]
            layers = (_Block(tensors, f"layer{stage + 1}.{n}", s) for n, s in enumerate(strides))
            self.stages.append(nn.Sequential(*layers))

    def maps(self, tiles: Tensor) -> list[Tensor]:
        """Return the feature map of each stage."""
        outputs = [functional.max_pool2d(self.stem(tiles), 3, 2, 1).relu_()]
        for stage in self.stages:
            outputs.append(stage(outputs[-1]))
        return outputs[1:]

    def forward_features(self, tiles: Tensor) -> Tensor:
        return self.maps(tiles)[-1]


class _Block(nn.Module):
    def __init__(self, tensors: Mapping[str, Tensor], name: str, stride: int) -> None:
        super().__init__()
        strides = (1, stride, 1) if f"{name}.conv3.weight" in tensors else (stride, 1)
        self.layers = nn.ModuleList(
            _Convolution(tensors, f"{name}.conv{n}", f"{name}.bn{n}", step)
            for n, step in enumerate(strides, 1)
        )
        self.shortcut: nn.Module = nn.Identity()
        if f"{name}.downsample.0.weight" in tensors:
            self.shortcut = _Convolution(
                tensors, f"{name}.downsample.0", f"{name}.downsample.1", stride
            )

    def forward(self, maps: Tensor) -> Tensor:
        *inner, last = self.layers
        shortcut = self.shortcut(maps)
        for layer in inner:
            maps = layer(maps).relu_()
        result: Tensor = last(maps, shortcut)
        return result.relu_()


class _Convolution(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, tensors: Mapping[str, Tensor], name: str, norm: str, stride: int) -> None:
        super().__init__()
        mean, variance, scale, shift = (
            tensors[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        unfused = tensors[f"{name}.weight"]
        weight, bias = fuse_conv_bn_weights(unfused, None, mean, variance, _EPSILON, scale, shift)
        self.register_buffer("weight", weight.detach().to(memory_format=torch.channels_last))
        self.register_buffer("bias", bias.detach())
        self._stride = stride
        winograd_fits = stride == 1 and weight.shape[-1] == 3
        self._filters = winograd.transform_filters(self.weight) if winograd_fits else None

    def forward(self, maps: Tensor, added: Tensor | None = None) -> Tensor:
        if self._filters is not None and winograd.is_faster(self.weight, maps):
            shape = len(maps), len(self.bias), *maps.shape[2:]
            sums = torch.empty(shape, memory_format=torch.channels_last)
            bias = self.bias[:, None, None]
            sums = sums.copy_(bias) if added is None else torch.add(added, bias, out=sums)
            return winograd.add_convolved(maps, self._filters, sums)
        padding = self.weight.shape[-1] // 2
        sums = functional.conv2d(maps, self.weight, self.bias, self._stride, padding)
        return sums if added is None else sums.add_(added)
