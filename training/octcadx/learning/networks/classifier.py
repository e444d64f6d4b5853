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


def column_weights(spans: Tensor, columns: int) -> Tensor:
    """(windows, columns): each column's share of each window. An edge column counts in part."""
    starts = torch.arange(columns, device=spans.device)
    left, right = (spans * columns).T[..., None]
    inside: Tensor = (right.minimum(starts + 1) - left.maximum(starts)).clamp(min=0)
    return inside / inside.sum(dim=1, keepdim=True)


def pool_windows(maps: Tensor, tile_index: Tensor, spans: Tensor, sharpness: float = 0) -> Tensor:
    """Pool the map of tile `tile_index[i]` over window i, giving (windows, channels).

    Each column is averaged over its depth. With a `sharpness` of 0 the columns are averaged too.
    Otherwise they are pooled by log-mean-exp, so that a narrow lesion is not diluted.
    """
    columns = maps.float().flatten(2, -2).mean(dim=2)[tile_index]
    weights = column_weights(spans, maps.shape[-1])[:, None]
    if not sharpness:
        return (columns * weights).sum(dim=2)
    return (sharpness * columns + weights.log()).logsumexp(dim=2) / sharpness
