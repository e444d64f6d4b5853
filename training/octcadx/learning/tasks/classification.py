"""Supervised classification of patches or whole volumes."""

from collections.abc import Container, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from octcadx.diagnosis.qualification import LesionCount
from octcadx.diagnosis.vote import REVIEW_THRESHOLD
from octcadx.language import tr
from octcadx.learning.data.augmentations import augment
from octcadx.learning.data.dataset import Batch, TileDataset
from octcadx.learning.data.scanner_variation import tile_flags, vary_scanner
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.networks.classifier import Classifier, pool_windows
from octcadx.learning.networks.outputs import without_unusable
from octcadx.learning.recipes.default import QUICK_ITERATIONS, QUICK_PENALTY
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask, ValidationMetrics
from octcadx.learning.tasks.calibration import fit_temperature
from octcadx.progress import ProgressCallback, ProgressUpdate, track_progress
from octcadx.study.settings import UNUSABLE


class ClassificationTask(TrainingTask[Batch]):
    """Trains a classifier with class-weighted cross-entropy, and calibrates it in validation."""

    network: Classifier
    class_weights: Tensor
    is_high_risk: Tensor

    def __init__(
        self, encoder: Any, recipe: Recipe, dataset: TileDataset, high_risk: Container[str] = ()
    ) -> None:
        super().__init__(recipe)
        self._classes = dataset.classes
        self._high_risk = {name: n for n, name in enumerate(self._classes) if name in high_risk}
        self.network = Classifier(encoder, recipe.input, len(dataset.classes))
        counts = torch.bincount(dataset.targets(dataset.records), minlength=len(dataset.classes))
        self.register_buffer("class_weights", class_weights(counts, recipe.balance))
        flags = torch.tensor([name in high_risk for name in self._classes])
        self.register_buffer("is_high_risk", flags, persistent=False)

    def prepare(self, batch: Batch, shard: BatchShard) -> Batch:
        if self.recipe.variation is None:
            return augment(batch, self.recipe, shard)
        high_risk = self.is_high_risk[batch.targets]
        is_class = batch.targets < len(self._classes) - (UNUSABLE in self._classes)
        known = tile_flags(batch, high_risk, is_class & ~high_risk)
        return vary_scanner(batch, self.recipe.input, self.recipe.variation, known, shard)

    def loss(self, inputs: Batch, shard: BatchShard) -> Tensor:
        maps = self.network.cam(inputs.tiles).float()
        loss = self._weighted_loss(self._pooled(maps, inputs), inputs.targets)
        if not self.recipe.benign_weight:
            return loss
        # A low-risk label holds for every place in its window. A high-risk label does not.
        high = self.is_high_risk.view(-1, *[1] * (maps.ndim - 2))
        not_low_risk = maps.logsumexp(dim=1) - maps.masked_fill(high, -torch.inf).logsumexp(dim=1)
        by_window = pool_windows(not_low_risk[:, None], inputs.tile_index, inputs.spans)[:, 0]
        benign = (by_window * ~self.is_high_risk[inputs.targets]).mean()
        return loss + self.recipe.benign_weight * benign

    def previews(self, inputs: Batch) -> dict[str, Tensor]:
        names = dict.fromkeys(self._classes[n] for n in inputs.targets[inputs.tile_index == 0])
        return {", ".join(names): inputs.tiles[0]}

    def validate(self, batches: Iterable[tuple[Batch, BatchShard]]) -> ValidationMetrics:
        return self.metrics(*self._logits(batch for batch, _ in batches))

    @torch.no_grad()
    def logits_of(self, dataset: TileDataset) -> tuple[Tensor, Tensor]:
        """Return the logits and the targets of a dataset's windows."""
        device = self.eval().class_weights.device
        return self._logits(dataset.load(batch, device) for batch in dataset.batches(0))

    def metrics(self, logits: Tensor, targets: Tensor) -> ValidationMetrics:
        """Calibrate and measure the logits. Unusable windows are left out."""
        is_high_risk = [name in self._high_risk for name in self._classes if name != UNUSABLE]
        is_class = targets < len(is_high_risk)
        logits, targets = without_unusable(logits, is_high_risk)[is_class], targets[is_class]
        temperature = fit_temperature(logits, targets)
        metrics = {
            "loss": cross_entropy(logits / temperature, targets).item(),
            "accuracy": (logits.argmax(dim=1) == targets).double().mean().item(),
            "count": len(targets),
            "temperature": temperature,
        }
        risk = (logits / temperature).softmax(dim=1)[:, list(self._high_risk.values())].sum(dim=1)
        for name, index in self._high_risk.items():
            found = risk[targets == index] >= REVIEW_THRESHOLD
            metrics |= {f"found {name}": int(found.sum()), f"total {name}": len(found)}
        return metrics

    def pop_lesion_counts(self, metrics: ValidationMetrics) -> dict[str, LesionCount]:
        """Remove the counts of lesions from the metrics that `validate` gave, and return them."""
        return {
            name: LesionCount(
                found=int(metrics.pop(f"found {name}", 0)),
                total=int(metrics.pop(f"total {name}", 0)),
            )
            for name in self._high_risk
        }

    def fit_head(self, dataset: TileDataset, progress: ProgressCallback) -> None:
        """Train only the head, by logistic regression on the encoder's standardised features."""
        device, pairs = self.class_weights.device, []
        with torch.no_grad():
            for records in track_progress(
                dataset.batches(0), tr("Extracting patch features"), progress
            ):
                batch = dataset.load(records, device)
                maps = self.network.eval().features(batch.tiles)
                pairs.append((pool_windows(maps, batch.tile_index, batch.spans), batch.targets))
        features, targets = map(torch.cat, zip(*pairs, strict=True))
        mean, std = features.mean(dim=0), features.std(dim=0) + 1e-3
        standardised = (features - mean) / std
        layer = nn.Linear(features.shape[1], len(dataset.classes)).to(device)
        optimiser = torch.optim.LBFGS(layer.parameters(), max_iter=5, line_search_fn="strong_wolfe")

        def loss_with_gradient() -> Tensor:
            optimiser.zero_grad()
            penalty = QUICK_PENALTY * layer.weight.square().sum() / (2 * len(standardised))
            loss: Tensor = self._weighted_loss(layer(standardised), targets) + penalty
            loss.backward()
            return loss.detach()

        rounds = QUICK_ITERATIONS // 5
        for done in range(1, rounds + 1):
            progress(
                ProgressUpdate(
                    tr("Training"), done, rounds, float(optimiser.step(loss_with_gradient))
                )
            )
        with torch.no_grad():
            self.network.head.weight.copy_(layer.weight / std)
            self.network.head.bias.copy_(layer.bias - layer.weight @ (mean / std))

    def _pooled(self, maps: Tensor, batch: Batch) -> Tensor:
        return pool_windows(maps, batch.tile_index, batch.spans, self.recipe.pooling_sharpness)

    def _logits(self, batches: Iterable[Batch]) -> tuple[Tensor, Tensor]:
        pairs = [(self._pooled(self.network.cam(b.tiles), b), b.targets) for b in batches]
        logits, targets = (torch.cat(parts).cpu() for parts in zip(*pairs, strict=True))
        return logits, targets

    def _weighted_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        smoothing = self.recipe.label_smoothing
        losses = cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        return (losses * self.class_weights[targets]).mean()


def class_weights(counts: Tensor, balance: float) -> Tensor:
    """Return weights whose mean over the labels is 1. A `balance` of 1 equalises the classes."""
    weights = counts.clamp(min=1).float() ** -balance
    return weights * counts.sum() / (weights * counts).sum()
