"""CTL and SimCLR: tell a tile's other view from the views of all other tiles.

Their recipes set them apart: CTL's input is the texture map, and SimCLR's the grey image.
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
    """Its lesson is (tiles, 2, channels, rows, columns)."""

    fewest_tiles = 2

    def __init__(self, encoder: Any, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.network = Network(encoder, recipe.input)

    def prepare(self, batch: Batch, share: BatchShard) -> Tensor:
        return torch.stack([augment(batch, self.recipe, share).tiles for _ in range(2)], dim=1)

    def pictures(self, lesson: Tensor) -> dict[str, Tensor]:
        return {tr("view {number}", number=n + 1): lesson[0, n] for n in range(2)}


class ContrastiveTask(TwoViewTask):
    def __init__(self, encoder: Any, recipe: Recipe) -> None:
        super().__init__(encoder, recipe)
        hidden, embedding = recipe.projection
        norm = nn.BatchNorm1d(hidden) if recipe.projection_norm else nn.Identity()
        self.projector = nn.Sequential(
            nn.Linear(self.network.width, hidden), norm, nn.ReLU(), nn.Linear(hidden, embedding)
        )

    def loss(self, lesson: Tensor, share: BatchShard) -> Tensor:
        embedded = self.projector(self.network.pooled(lesson.flatten(0, 1)))
        with torch.autocast(lesson.device.type, enabled=False):
            return nt_xent(embedded.float().unflatten(0, (-1, 2)), self.recipe.temperature, share)


def nt_xent(pairs: Tensor, temperature: float, share: BatchShard) -> Tensor:
    """`pairs` are (own tiles, 2, embedding). The negatives are those of every process."""
    own = functional.normalize(pairs, dim=2)
    similarity = own.flatten(0, 1) @ share.gather(own).flatten(0, 1).T / temperature
    itself = torch.arange(2 * share.part.start, 2 * share.part.stop, device=pairs.device)
    others = similarity.scatter(1, itself[:, None], -torch.inf)
    return functional.cross_entropy(others, itself ^ 1)  # a pair's views are neighbours


TASKS = {"ctl": ContrastiveTask, "simclr": ContrastiveTask}
