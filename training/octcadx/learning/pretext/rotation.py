"""Rotation prediction, as in RotNet."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from octcadx.language import tr
from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.networks.network import Network
from octcadx.learning.pretext.crops import tissue_crops
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask


class RotatedBatch(NamedTuple):
    """Rotated crops, and the number of quarter turns of each."""

    crops: Tensor
    turns: Tensor


class RotationTask(TrainingTask[RotatedBatch]):
    """Predicts by how many quarter turns a crop was rotated."""

    def __init__(self, encoder: Any, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.network = Network(encoder, recipe.input)
        # The classification head. Checkpoints store its weights under this name.
        self.guesser = nn.Linear(self.network.width, 4)

    def prepare(self, batch: Batch, shard: BatchShard) -> RotatedBatch:
        crops, turns = tissue_crops(batch, self.recipe, shard), (shard.uniform() * 4).long()
        pairs = zip(crops, turns.tolist(), strict=True)
        return RotatedBatch(
            torch.stack([crop.rot90(count, (1, 2)) for crop, count in pairs]), turns
        )

    def loss(self, inputs: RotatedBatch, shard: BatchShard) -> Tensor:
        return cross_entropy(self.guesser(self.network.pooled(inputs.crops)).float(), inputs.turns)

    def previews(self, inputs: RotatedBatch) -> dict[str, Tensor]:
        return {tr("rotated {angle}°", angle=90 * int(inputs.turns[0])): inputs.crops[0]}
