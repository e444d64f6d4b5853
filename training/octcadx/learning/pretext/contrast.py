"""Contrastive learning, as in CTL and SimCLR.

The two differ only in their recipes: CTL's input has the texture map, and SimCLR's is the grey
image.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from octcadx.language import tr
from octcadx.learning.data.augmentations import augment
from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.networks.network import Network
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask


class TwoViewTask(TrainingTask[Tensor]):
    """The base of tasks that take two views of each tile: (tiles, 2, channels, rows, columns)."""

    min_tiles = 2

    def __init__(self, encoder: Any, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.network = Network(encoder, recipe.input)

    def prepare(self, batch: Batch, shard: BatchShard) -> Tensor:
        return torch.stack([augment(batch, self.recipe, shard).tiles for _ in range(2)], dim=1)

    def previews(self, inputs: Tensor) -> dict[str, Tensor]:
        return {tr("view {number}", number=n + 1): inputs[0, n] for n in range(2)}


class ContrastiveTask(TwoViewTask):
    """Learns to tell the other view of a tile from the views of all other tiles."""

    def __init__(self, encoder: Any, recipe: Recipe) -> None:
        super().__init__(encoder, recipe)
        hidden, embedding = recipe.projection
        norm = nn.BatchNorm1d(hidden) if recipe.projection_norm else nn.Identity()
        self.projector = nn.Sequential(
            nn.Linear(self.network.width, hidden), norm, nn.ReLU(), nn.Linear(hidden, embedding)
        )

    def loss(self, inputs: Tensor, shard: BatchShard) -> Tensor:
        embedded = self.projector(self.network.pooled(inputs.flatten(0, 1)))
        with torch.autocast(inputs.device.type, enabled=False):
            return nt_xent(embedded.float().unflatten(0, (-1, 2)), self.recipe.temperature, shard)


def nt_xent(pairs: Tensor, temperature: float, shard: BatchShard) -> Tensor:
    """Return the NT-Xent loss. The negatives come from every process.

    `pairs` has the shape (this process's tiles, 2, embedding).
    """
    local = functional.normalize(pairs, dim=2)
    similarity = local.flatten(0, 1) @ shard.gather(local).flatten(0, 1).T / temperature
    diagonal = torch.arange(2 * shard.part.start, 2 * shard.part.stop, device=pairs.device)
    others = similarity.scatter(1, diagonal[:, None], -torch.inf)
    return functional.cross_entropy(others, diagonal ^ 1)  # a pair's views are neighbours
