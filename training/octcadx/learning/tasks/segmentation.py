"""Learning each pixel's region, from masks in which some frames are unknown."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from octcadx.diagnosis.segmentation import IouAccumulator
from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.learning.data.augmentations import augment
from octcadx.learning.data.dataset import UNKNOWN, Batch, TileDataset
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.networks.network import UNet
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask, ValidationMetrics
from octcadx.learning.tasks.classification import class_weights


class SegmentationTask(TrainingTask[Batch]):
    network: UNet
    class_weights: Tensor
    numbers: Tensor

    def __init__(self, encoder: Any, recipe: Recipe, examples: TileDataset) -> None:
        super().__init__(recipe)
        counts = Counter[int]()
        for example in examples.all:
            counts.update(example.regions)
        self.regions = tuple(sorted({0, *counts}))
        if len(self.regions) < 2:
            raise UserError(
                tr("The training patients' masks hold only background. Paint a region.")
            )
        self.network = UNet(encoder, recipe.input, len(self.regions))
        pixels = torch.tensor([counts[number] for number in self.regions])
        self.register_buffer("class_weights", class_weights(pixels, recipe.balance))
        self.register_buffer("numbers", torch.tensor(self.regions))
        with torch.no_grad():  # starting from the regions' shares saves the first epochs
            self.network.head.get_parameter("bias").copy_((pixels * self.class_weights + 1).log())
            self.network.head.get_parameter("bias").sub_(pixels.sum().log())

    def prepare(self, batch: Batch, share: BatchShard) -> Batch:
        return augment(batch, self.recipe, share)

    def loss(self, lesson: Batch, share: BatchShard) -> Tensor:
        return self._loss(self.network(lesson.tiles), lesson)

    def pictures(self, lesson: Batch) -> dict[str, Tensor]:
        assert lesson.masks is not None
        tile, truth = lesson.tiles[0, :1], lesson.masks[:1]
        found = self.numbers[self.network(lesson.tiles[:1]).argmax(dim=1)]
        if tile.ndim == 4:  # a frame that is known
            frame = int(truth[0].flatten(1).amax(dim=1).argmax())
            tile, truth, found = tile[:, frame], truth[:, frame], found[:, frame]
        low, step = tile.min(), (tile.max() - tile.min()) / self.regions[-1]
        return {tr("frame"): tile, tr("mask"): low + step * truth, tr("found"): low + step * found}

    def check(self, batches: Iterable[tuple[Batch, BatchShard]]) -> ValidationMetrics:
        losses, overlap = [], IouAccumulator()
        for batch, _ in batches:
            assert batch.masks is not None
            logits, known = self.network(batch.tiles), batch.masks != UNKNOWN
            losses.append(self._loss(logits, batch).item())
            found = self.numbers[logits.argmax(dim=1)]
            overlap.add(batch.masks[known].cpu().numpy(), found[known].cpu().numpy())
        figures = {"loss": sum(losses) / len(losses)}
        return figures if overlap.mean_iou is None else figures | {"iou": overlap.mean_iou}

    def _loss(self, logits: Tensor, batch: Batch) -> Tensor:
        assert batch.masks is not None
        # A held-back mask may have a region that no fitted one has: it counts as unknown.
        matches = batch.masks[..., None] == self.numbers
        indices = torch.where(matches.any(dim=-1), matches.byte().argmax(dim=-1), UNKNOWN)
        return masked_loss(logits, indices, self.class_weights)


def masked_loss(logits: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Each tile's weighted cross-entropy over its known pixels, averaged over the tiles."""
    known = (indices != UNKNOWN).flatten(1)
    truth = one_hot(indices.clamp(min=0).flatten(1), len(weights)) * weights
    losses = -(logits.flatten(2).log_softmax(dim=1).mT * truth).sum(dim=2) * known
    return (losses.sum(dim=1) / known.sum(dim=1).clamp(min=1)).mean()
