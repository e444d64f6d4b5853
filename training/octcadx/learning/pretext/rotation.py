"""RotNet: say by how many quarter turns a crop was turned."""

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
    crops: Tensor
    turns: Tensor


class RotationTask(TrainingTask[RotatedBatch]):
    def __init__(self, encoder: Any, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.network = Network(encoder, recipe.input)
        self.guesser = nn.Linear(self.network.width, 4)

    def prepare(self, batch: Batch, share: BatchShard) -> RotatedBatch:
        crops, turns = tissue_crops(batch, self.recipe, share), (share.uniform() * 4).long()
        pairs = zip(crops, turns.tolist(), strict=True)
        return RotatedBatch(
            torch.stack([crop.rot90(count, (1, 2)) for crop, count in pairs]), turns
        )

    def loss(self, lesson: RotatedBatch, share: BatchShard) -> Tensor:
        return cross_entropy(self.guesser(self.network.pooled(lesson.crops)).float(), lesson.turns)

    def pictures(self, lesson: RotatedBatch) -> dict[str, Tensor]:
        return {tr("turned {angle}°", angle=90 * int(lesson.turns[0])): lesson.crops[0]}


TASKS = {"rotation": RotationTask}
