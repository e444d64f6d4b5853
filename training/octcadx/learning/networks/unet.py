"""The U-Net's 3D encoder, and a decoder that fits any encoder in 2D or 3D."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH_PER_STRIDE = 8


class _Conv3d(nn.Conv3d):
    """Avoids a bug of oneDNN 3.12 on CPUs with AVX-512 bf16.

    When it pads a map of two frames, it sums the weights' gradient over the wrong frames, and
    over memory past the last one. Padding the map first gives the right sums.
    """

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[2] != 2 or not torch.is_autocast_enabled("cpu"):
            return super().forward(maps)
        padded = functional.pad(maps, (0, 0, 0, 0, 1, 1))
        return functional.conv3d(padded, self.weight, self.bias, padding=(0, 1, 1))


def _two_convolutions(
    dimensions: int, in_channels: int, middle: int, out_channels: int
) -> nn.Sequential:
    is_2d = dimensions == 2
    convolution, norm = (nn.Conv2d, nn.BatchNorm2d) if is_2d else (_Conv3d, nn.BatchNorm3d)
    layers: list[nn.Module] = []
    for before, after in ((in_channels, middle), (middle, out_channels)):
        layers += [convolution(before, after, 3, padding=1, bias=False), norm(after), nn.ReLU(True)]
    return nn.Sequential(*layers)


class Encoder3d(nn.Module):
    """A 3D U-Net encoder with four levels that double their channels (Çiçek et al., 2016)."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        middles = [width * 2**level for level in range(4)]
        self.levels = nn.ModuleList(
            _two_convolutions(3, middle if level else channels, middle, 2 * middle)
            for level, middle in enumerate(middles)
        )
        self.feature_info = [{"module": f"levels.{level}"} for level in range(4)]

    def forward_features(self, stacks: Tensor) -> Tensor:
        for level, layers in enumerate(self.levels):
            if level:  # the depth of a shallow volume may already be 1
                halves = [min(side, 2) for side in stacks.shape[2:]]
                stacks = functional.max_pool3d(stacks, halves, ceil_mode=True)
            stacks = layers(stacks)
        return stacks


class Decoder(nn.Module):
    """Upsamples the deepest map to the input size, with a skip connection at each stride."""

    def __init__(self, dimensions: int, channels: Mapping[int, int]) -> None:
        """`channels` gives the channel count of the encoder's map at each stride."""
        super().__init__()
        self._strides = [stride for stride in (16, 8, 4, 2, 1) if stride < max(channels)]
        self.levels, self.width = nn.ModuleList(), channels[max(channels)]
        for stride in self._strides:
            out_channels = channels[stride] if dimensions == 3 else _WIDTH_PER_STRIDE * stride
            in_channels = self.width + channels.get(stride, 0)
            self.levels.append(
                _two_convolutions(dimensions, in_channels, out_channels, out_channels)
            )
            self.width = out_channels

    def forward(self, maps: Mapping[int, Tensor]) -> Tensor:
        decoded = maps[max(maps)]
        for stride, layers in zip(self._strides, self.levels, strict=True):
            if stride in maps:
                enlarged = functional.interpolate(decoded, maps[stride].shape[2:])
                decoded = layers(torch.cat([enlarged, maps[stride]], dim=1))
            else:
                size = [side // stride for side in maps[1].shape[2:]]
                decoded = layers(functional.interpolate(decoded, size))
        return decoded
