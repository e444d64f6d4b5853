"""The classifier network, and the pooling of its map over windows."""

from typing import Any

import torch
from torch import Tensor, nn

from octcadx.imaging.inputs import InputSpec
from octcadx.learning.networks.network import Network


class Classifier(Network):
    """An encoder and a linear layer. It runs once over a tile, and is pooled for each window."""

    def __init__(self, encoder: Any, spec: InputSpec, classes: int) -> None:
        super().__init__(encoder, spec)
        self.head = nn.Linear(self.width, classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def cam(self, tiles: Tensor) -> Tensor:
        """Return class activation maps of shape (tiles, classes, ...), with the bias included."""
        logits: Tensor = self.head(self.features(tiles).movedim(1, -1))
        return logits.movedim(-1, 1)

    def forward(self, tiles: Tensor, tile_index: Tensor, spans: Tensor) -> Tensor:
        """Return logits of shape (windows, classes)."""
        return pool_windows(self.cam(tiles), tile_index, spans)


def pool_windows(maps: Tensor, tile_index: Tensor, spans: Tensor) -> Tensor:
    """Average the map of tile `tile_index[i]` over window i, giving (windows, channels).

    A cell on a window's edge is weighted by the part of it that lies inside the window.
    """
    columns = maps.shape[-1]
    starts = torch.arange(columns, device=maps.device)
    left, right = (spans * columns).T[..., None]
    inside: Tensor = (right.minimum(starts + 1) - left.maximum(starts)).clamp(min=0)
    weights = inside / inside.sum(dim=1, keepdim=True)  # (windows, columns)
    return (maps.float().flatten(2, -2).mean(dim=2)[tile_index] * weights[:, None]).sum(dim=2)
