"""An encoder's feature maps, whatever its family; and an encoder with a decoder."""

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
    """Its tensors are named `encoder.*`, `decoder.*` and `head.*`. The first two transfer."""

    def __init__(self, encoder: Any, form: InputSpec) -> None:
        super().__init__()
        self.dimensions = 3 if isinstance(encoder, Encoder3d) else 2
        self.encoder = _laid_out(encoder, self.dimensions).eval()
        frames = (1,) * (self.dimensions - 2)
        self._blank = torch.zeros(1, len(form.channels), *frames, form.size, form.size)
        with torch.no_grad():
            _, self.width, *_, self.cells = self.features(self._blank).shape

    def features(self, tiles: Tensor) -> Tensor:
        """(tiles, channels, ...) → (tiles, width, ...), a cell for each of the input's regions."""
        # Copied, since `contiguous` leaves a one-channel tensor's layout undecided.
        laid_out = torch.empty_like(tiles, memory_format=_LAYOUTS[tiles.ndim]).copy_(tiles)
        return self._as_map(self.encoder.forward_features(laid_out))

    def pooled(self, tiles: Tensor) -> Tensor:
        return self.features(tiles).flatten(2).mean(dim=2)

    def _as_map(self, output: Any) -> Tensor:
        if isinstance(output, Tensor) and output.ndim > 3:
            last = getattr(self.encoder, "output_fmt", "") == "NHWC"
            return output.movedim(-1, 1) if last else output
        if isinstance(output, Tensor) and output.ndim == 3 and output.shape[1] >= 4:
            side = math.isqrt(output.shape[1])  # a token for each cell, after any class tokens
            return output[:, -side * side :].mT.reshape(len(output), -1, side, side)
        raise UserError(tr("This backbone gives no feature map, so it can give no CAM."))


class UNet(Network):
    """A value for each pixel and each of `outputs`."""

    def __init__(self, encoder: Any, form: InputSpec, outputs: int) -> None:
        super().__init__(encoder, form)
        with torch.no_grad():
            channels = {stride: one.shape[1] for stride, one in self._maps(self._blank).items()}
        self.decoder = _laid_out(Decoder(self.dimensions, channels), self.dimensions)
        convolution = nn.Conv2d if self.dimensions == 2 else nn.Conv3d
        self.head = convolution(self.decoder.width, outputs, 1)

    def forward(self, tiles: Tensor) -> Tensor:
        values: Tensor = self.head(self.decoder(self._maps(tiles)))
        return values.float()

    def _maps(self, tiles: Tensor) -> dict[int, Tensor]:
        """The input, and the encoder's last map at each stride."""
        stages = [self.encoder.get_submodule(one["module"]) for one in self.encoder.feature_info]
        with outputs_of(stages) as outputs:
            deepest = self.features(tiles)
        maps = [tiles, *map(self._as_map, outputs.values()), deepest]
        return {2 ** round(math.log2(tiles.shape[-1] / one.shape[-1])): one for one in maps}


@contextmanager
def outputs_of(modules: list[nn.Module]) -> Iterator[dict[nn.Module, Any]]:
    """For one thread at a time."""
    outputs: dict[nn.Module, Any] = {}

    def keep(module: nn.Module, _: object, output: object) -> None:
        outputs[module] = output

    hooks = [module.register_forward_hook(keep) for module in modules]
    try:
        yield outputs
    finally:
        for hook in hooks:
            hook.remove()


def _laid_out(module: Any, dimensions: int) -> Any:
    return module.to(memory_format=_LAYOUTS[dimensions + 2])
