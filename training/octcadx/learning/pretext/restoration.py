"""The base of the restoration methods."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from octcadx.language import tr, tr_noop
from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.networks.network import UNet
from octcadx.learning.pretext.crops import tissue_crops
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask, ValidationMetrics


class CorruptedBatch(NamedTuple):
    """Crops before and after they were corrupted."""

    corrupted: Tensor
    original: Tensor
    changed: Tensor
    """(tiles, 1, ...): true where the corrupted and the original crops may differ."""


class RestorationTask(TrainingTask[CorruptedBatch]):
    """Corrupts crops and trains a U-Net to restore them. A subclass defines `corrupt`."""

    network: UNet
    caption = tr_noop("masked")
    """The caption of the corrupted crop in the preview."""

    def __init__(self, encoder: Any, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.network = UNet(encoder, recipe.input, len(recipe.input.channels))

    def corrupt(self, crops: Tensor, shard: BatchShard) -> CorruptedBatch:
        raise NotImplementedError

    def prepare(self, batch: Batch, shard: BatchShard) -> CorruptedBatch:
        return self.corrupt(tissue_crops(batch, self.recipe, shard), shard)

    def restore(self, corrupted: Tensor) -> Tensor:
        restored: Tensor = self.network(corrupted)
        return restored.sigmoid() if self.recipe.input.scaling == "min-max" else restored

    def loss(self, inputs: CorruptedBatch, shard: BatchShard) -> Tensor:
        return mse_loss(self.restore(inputs.corrupted), inputs.original)

    def previews(self, inputs: CorruptedBatch) -> dict[str, Tensor]:
        corrupted, original = inputs.corrupted[0], inputs.original[0]
        return {
            tr(self.caption): corrupted,
            tr("restored"): self.restore(corrupted[None])[0],
            tr("original"): original,
        }

    def validate(self, batches: Iterable[tuple[Batch, BatchShard]]) -> ValidationMetrics:
        """Also return the changed pixels' squared error, and that of filling them with the mean."""
        rows = []
        for batch, shard in batches:
            corrupted, original, changed = self.prepare(batch, shard)
            errors = (self.restore(corrupted) - original).square()
            mean = original.mean(dim=tuple(range(2, original.ndim)), keepdim=True)
            changed = changed.expand_as(original)
            mean_fill = (mean - original).square()
            rows.append([errors.mean(), errors[changed].mean(), mean_fill[changed].mean()])
        means = torch.tensor(rows).nan_to_num().mean(dim=0).tolist()
        return dict(zip(("loss", "restored_error", "mean_fill_error"), means, strict=True))
