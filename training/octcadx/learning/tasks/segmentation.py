"""Supervised segmentation, from masks in which some frames are unknown."""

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
    """Trains a U-Net to give each pixel its region."""

    network: UNet
    class_weights: Tensor
    numbers: Tensor
    """The region number that each of the network's outputs stands for."""

    def __init__(self, encoder: Any, recipe: Recipe, dataset: TileDataset) -> None:
        super().__init__(recipe)
        counts = Counter[int]()
        for record in dataset.records:
            counts.update(record.regions)
        self.regions = tuple(sorted({0, *counts}))
        if len(self.regions) < 2:
            raise UserError(
                tr(
                    "The masks of the training patients contain only background. "
                    "Paint at least one region."
                )
            )
        self.network = UNet(encoder, recipe.input, len(self.regions))
        pixels = torch.tensor([counts[number] for number in self.regions])
        self.register_buffer("class_weights", class_weights(pixels, recipe.balance))
        self.register_buffer("numbers", torch.tensor(self.regions))
        with torch.no_grad():  # starting from the regions' frequencies saves the first epochs
            self.network.head.get_parameter("bias").copy_((pixels * self.class_weights + 1).log())
            self.network.head.get_parameter("bias").sub_(pixels.sum().log())

    def prepare(self, batch: Batch, shard: BatchShard) -> Batch:
        return augment(batch, self.recipe, shard)

    def loss(self, inputs: Batch, shard: BatchShard) -> Tensor:
        return self._loss(self.network(inputs.tiles), inputs)

    def previews(self, inputs: Batch) -> dict[str, Tensor]:
        assert inputs.masks is not None
        tile, truth = inputs.tiles[0, :1], inputs.masks[:1]
        predicted = self.numbers[self.network(inputs.tiles[:1]).argmax(dim=1)]
        if tile.ndim == 4:  # in 3D, show a frame that has a mask
            frame = int(truth[0].flatten(1).amax(dim=1).argmax())
            tile, truth, predicted = tile[:, frame], truth[:, frame], predicted[:, frame]
        low, step = tile.min(), (tile.max() - tile.min()) / self.regions[-1]
        return {
            tr("frame"): tile,
            tr("painted mask"): low + step * truth,
            tr("predicted mask"): low + step * predicted,
        }

    def validate(self, batches: Iterable[tuple[Batch, BatchShard]]) -> ValidationMetrics:
        losses, iou = [], IouAccumulator()
        for batch, _ in batches:
            assert batch.masks is not None
            logits, known = self.network(batch.tiles), batch.masks != UNKNOWN
            losses.append(self._loss(logits, batch).item())
            predicted = self.numbers[logits.argmax(dim=1)]
            iou.add(batch.masks[known].cpu().numpy(), predicted[known].cpu().numpy())
        metrics = {"loss": sum(losses) / len(losses)}
        return metrics if iou.mean_iou is None else metrics | {"iou": iou.mean_iou}

    def _loss(self, logits: Tensor, batch: Batch) -> Tensor:
        assert batch.masks is not None
        # A region that is in a validation mask but in no training mask counts as unknown.
        matches = batch.masks[..., None] == self.numbers
        indices = torch.where(matches.any(dim=-1), matches.byte().argmax(dim=-1), UNKNOWN)
        return masked_loss(logits, indices, self.class_weights)


def masked_loss(logits: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Return the mean, over the tiles, of the weighted cross-entropy of their known pixels."""
    known = (indices != UNKNOWN).flatten(1)
    truth = one_hot(indices.clamp(min=0).flatten(1), len(weights)) * weights
    losses = -(logits.flatten(2).log_softmax(dim=1).mT * truth).sum(dim=2) * known
    return (losses.sum(dim=1) / known.sum(dim=1).clamp(min=1)).mean()
