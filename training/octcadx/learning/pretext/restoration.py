"""What the restoring methods share: spoil a crop, and have a U-Net give it back."""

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
    shown: Tensor
    original: Tensor
    changed: Tensor  # (tiles, 1, ...), true where the two may differ


class RestorationTask(TrainingTask[CorruptedBatch]):
    network: UNet
    caption = tr_noop("masked")

    def __init__(self, encoder: Any, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.network = UNet(encoder, recipe.input, len(recipe.input.channels))

    def spoil(self, crops: Tensor, share: BatchShard) -> CorruptedBatch:
        raise NotImplementedError

    def prepare(self, batch: Batch, share: BatchShard) -> CorruptedBatch:
        return self.spoil(tissue_crops(batch, self.recipe, share), share)

    def restore(self, shown: Tensor) -> Tensor:
        restored: Tensor = self.network(shown)
        return restored.sigmoid() if self.recipe.input.scaling == "min-max" else restored

    def loss(self, lesson: CorruptedBatch, share: BatchShard) -> Tensor:
        return mse_loss(self.restore(lesson.shown), lesson.original)

    def pictures(self, lesson: CorruptedBatch) -> dict[str, Tensor]:
        shown, original = lesson.shown[0], lesson.original[0]
        return {
            tr(self.caption): shown,
            tr("restored"): self.restore(shown[None])[0],
            tr("original"): original,
        }

    def check(self, batches: Iterable[tuple[Batch, BatchShard]]) -> ValidationMetrics:
        """Also the squared error of the changed pixels, beside that of their crop's mean."""
        rows = []
        for batch, share in batches:
            shown, original, changed = self.prepare(batch, share)
            errors = (self.restore(shown) - original).square()
            mean = original.mean(dim=tuple(range(2, original.ndim)), keepdim=True)
            changed = changed.expand_as(original)
            filled = (mean - original).square()
            rows.append([errors.mean(), errors[changed].mean(), filled[changed].mean()])
        means = torch.tensor(rows).nan_to_num().mean(dim=0).tolist()
        return dict(zip(("loss", "restored_error", "mean_fill_error"), means, strict=True))
