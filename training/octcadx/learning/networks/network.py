"""The base network, which gives any encoder's feature map, and the U-Net built on it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from octcadx.errors import UserError
from octcadx.imaging.inputs import InputSpec
from octcadx.language import tr
from octcadx.learning.networks.unet import Decoder, Encoder3d

_LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


class Network(nn.Module):
    """Wraps an encoder of any family, so that it gives a feature map.

    Tensors are named `encoder.*`, `decoder.*` and `head.*`. Fine-tuning reuses the first two.
    """

    def __init__(self, encoder: Any, spec: InputSpec) -> None:
        super().__init__()
        self.dimensions = 3 if isinstance(encoder, Encoder3d) else 2
        self.encoder = _channels_last(encoder, self.dimensions).eval()
        frames = (1,) * (self.dimensions - 2)
        self._dummy = torch.zeros(1, len(spec.channels), *frames, spec.size, spec.size)
        with torch.no_grad():
            _, self.width, *_, self.cells = self.features(self._dummy).shape

    def features(self, tiles: Tensor) -> Tensor:
        """Return the last feature map: (tiles, channels, ...) → (tiles, width, ...)."""
        # Copied, since `contiguous` leaves a one-channel tensor's layout undecided.
        channels_last = torch.empty_like(tiles, memory_format=_LAYOUTS[tiles.ndim]).copy_(tiles)
        return self._as_map(self.encoder.forward_features(channels_last))

    def pooled(self, tiles: Tensor) -> Tensor:
        return self.features(tiles).flatten(2).mean(dim=2)

    def _as_map(self, output: Any) -> Tensor:
        if isinstance(output, Tensor) and output.ndim > 3:
            is_nhwc = getattr(self.encoder, "output_fmt", "") == "NHWC"
            return output.movedim(-1, 1) if is_nhwc else output
        if isinstance(output, Tensor) and output.ndim == 3 and output.shape[1] >= 4:
            side = math.isqrt(output.shape[1])  # a token for each cell, after any class tokens
            return output[:, -side * side :].mT.reshape(len(output), -1, side, side)
        raise UserError(
            tr(
                "This backbone has no feature map, so it cannot give a class activation map "
                "(CAM). Choose another backbone."
            )
        )


class UNet(Network):
    """An encoder with a decoder, which gives `outputs` values for each pixel."""

    def __init__(self, encoder: Any, spec: InputSpec, outputs: int) -> None:
        super().__init__(encoder, spec)
        with torch.no_grad():
            channels = {stride: m.shape[1] for stride, m in self._maps(self._dummy).items()}
        self.decoder = _channels_last(Decoder(self.dimensions, channels), self.dimensions)
        convolution = nn.Conv2d if self.dimensions == 2 else nn.Conv3d
        self.head = convolution(self.decoder.width, outputs, 1)

    def forward(self, tiles: Tensor) -> Tensor:
        values: Tensor = self.head(self.decoder(self._maps(tiles)))
        return values.float()

    def _maps(self, tiles: Tensor) -> dict[int, Tensor]:
        """Return the input and the encoder's last map at each stride, keyed by stride."""
        stages = [self.encoder.get_submodule(info["module"]) for info in self.encoder.feature_info]
        with capture_outputs(stages) as outputs:
            deepest = self.features(tiles)
        maps = [tiles, *map(self._as_map, outputs.values()), deepest]
        return {2 ** round(math.log2(tiles.shape[-1] / m.shape[-1])): m for m in maps}


@contextmanager
def capture_outputs(modules: list[nn.Module]) -> Iterator[dict[nn.Module, Any]]:
    """Record the modules' outputs while the block runs. This is not thread-safe."""
    outputs: dict[nn.Module, Any] = {}

    def keep(module: nn.Module, _: object, output: object) -> None:
        outputs[module] = output

    hooks = [module.register_forward_hook(keep) for module in modules]
    try:
        yield outputs
    finally:
        for hook in hooks:
            hook.remove()


def _channels_last(module: Any, dimensions: int) -> Any:
    return module.to(memory_format=_LAYOUTS[dimensions + 2])
