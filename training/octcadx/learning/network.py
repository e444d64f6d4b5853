"""An encoder and one linear layer, run once over a tile and pooled for each of its windows."""

import timm
import torch
from torch import Tensor, nn


class Classifier(nn.Module):
    def __init__(self, backbone: str, classes: int) -> None:
        super().__init__()
        self.encoder = timm.create_model(backbone, in_chans=1, num_classes=0, global_pool="")
        self.head = nn.Linear(getattr(self.encoder, "num_features"), classes)  # noqa: B009
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.to(memory_format=torch.channels_last)

    def features(self, tiles: Tensor) -> Tensor:
        """(tiles, rows, columns) → (tiles, channels, rows / 32, columns / 32)"""
        # The channel is added last, so that its stride marks the input as channels-last.
        features: Tensor = self.encoder(tiles[..., None].permute(0, 3, 1, 2))
        return features

    def cam(self, tiles: Tensor) -> Tensor:
        """(tiles, classes, rows / 32, columns / 32), bias included."""
        logits: Tensor = self.head(self.features(tiles).permute(0, 2, 3, 1))
        return logits.permute(0, 3, 1, 2)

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
    inside: Tensor = (right.minimum(starts + 1) - left.maximum(starts)).clamp(
        min=0
    )  # (windows, columns)
    shares = inside / inside.sum(dim=1, keepdim=True)
    return (maps.float().mean(dim=2)[owners] * shares[:, None]).sum(dim=2)
