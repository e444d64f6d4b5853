"""An encoder and one linear layer, run once over a tile and pooled for each of its windows."""

from typing import Any

import torch
from torch import Tensor, nn

from octcadx.imaging.inputs import InputSpec
from octcadx.learning.networks.network import Network


class Classifier(Network):
    def __init__(self, encoder: Any, form: InputSpec, classes: int) -> None:
        super().__init__(encoder, form)
        self.head = nn.Linear(self.width, classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def cam(self, tiles: Tensor) -> Tensor:
        """(tiles, classes, ...), bias included."""
        logits: Tensor = self.head(self.features(tiles).movedim(1, -1))
        return logits.movedim(-1, 1)

    def forward(self, tiles: Tensor, owners: Tensor, spans: Tensor) -> Tensor:
        """(windows, classes) logits."""
        return pool_windows(self.cam(tiles), owners, spans)


def pool_windows(maps: Tensor, owners: Tensor, spans: Tensor) -> Tensor:
    """The mean of tile `owners[i]`'s map over window i, for every i: (windows, channels).

    A cell that a window's edge cuts counts by the part inside.
    """
    columns = maps.shape[-1]
    starts = torch.arange(columns, device=maps.device)
    left, right = (spans * columns).T[..., None]
    inside: Tensor = (right.minimum(starts + 1) - left.maximum(starts)).clamp(min=0)
    shares = inside / inside.sum(dim=1, keepdim=True)  # (windows, columns)
    return (maps.float().flatten(2, -2).mean(dim=2)[owners] * shares[:, None]).sum(dim=2)
