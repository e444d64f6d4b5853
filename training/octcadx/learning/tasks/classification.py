"""Learning the classes of patches, or of whole volumes."""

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
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.networks.classifier import Classifier, pool_windows
from octcadx.learning.recipes.default import QUICK_ITERATIONS, QUICK_PENALTY
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask, ValidationMetrics
from octcadx.learning.tasks.calibration import fit_temperature
from octcadx.progress import ProgressCallback, ProgressUpdate, track_progress


class ClassificationTask(TrainingTask[Batch]):
    network: Classifier
    class_weights: Tensor

    def __init__(
        self, encoder: Any, recipe: Recipe, examples: TileDataset, high_risk: Container[str] = ()
    ) -> None:
        super().__init__(recipe)
        self._classes = examples.classes
        self._high_risk = {name: n for n, name in enumerate(self._classes) if name in high_risk}
        self.network = Classifier(encoder, recipe.input, len(examples.classes))
        counts = torch.bincount(examples.targets(examples.all))
        self.register_buffer("class_weights", class_weights(counts, recipe.balance))

    def prepare(self, batch: Batch, share: BatchShard) -> Batch:
        return augment(batch, self.recipe, share)

    def loss(self, lesson: Batch, share: BatchShard) -> Tensor:
        logits = self.network(lesson.tiles, lesson.owners, lesson.spans)
        return self._weighted_loss(logits, lesson.targets)

    def pictures(self, lesson: Batch) -> dict[str, Tensor]:
        names = dict.fromkeys(self._classes[n] for n in lesson.targets[lesson.owners == 0])
        return {", ".join(names): lesson.tiles[0]}

    def check(self, batches: Iterable[tuple[Batch, BatchShard]]) -> ValidationMetrics:
        pairs = [(self.network(b.tiles, b.owners, b.spans), b.targets) for b, _ in batches]
        logits, targets = (torch.cat(parts).cpu() for parts in zip(*pairs, strict=True))
        temperature = fit_temperature(logits, targets)
        figures = {
            "loss": cross_entropy(logits / temperature, targets).item(),
            "accuracy": (logits.argmax(dim=1) == targets).double().mean().item(),
            "count": len(targets),
            "temperature": temperature,
        }
        risk = (logits / temperature).softmax(dim=1)[:, list(self._high_risk.values())].sum(dim=1)
        for name, index in self._high_risk.items():
            found = risk[targets == index] >= REVIEW_THRESHOLD
            figures |= {f"found {name}": int(found.sum()), f"total {name}": len(found)}
        return figures

    def take_lesion_counts(self, figures: ValidationMetrics) -> dict[str, LesionCount]:
        """Remove them from the figures that `check` gave."""
        return {
            name: LesionCount(
                found=int(figures.pop(f"found {name}", 0)),
                total=int(figures.pop(f"total {name}", 0)),
            )
            for name in self._high_risk
        }

    def fit_head(self, examples: TileDataset, progress: ProgressCallback) -> None:
        """Logistic regression on the frozen encoder's standardised features."""
        device, pairs = self.class_weights.device, []
        with torch.no_grad():
            for chosen in track_progress(examples.plan(0), tr("Measuring patches"), progress):
                batch = examples.load(chosen, device)
                maps = self.network.eval().features(batch.tiles)
                pairs.append((pool_windows(maps, batch.owners, batch.spans), batch.targets))
        features, targets = map(torch.cat, zip(*pairs, strict=True))
        mean, spread = features.mean(dim=0), features.std(dim=0) + 1e-3
        scores = (features - mean) / spread
        layer = nn.Linear(features.shape[1], len(examples.classes)).to(device)
        optimiser = torch.optim.LBFGS(layer.parameters(), max_iter=5, line_search_fn="strong_wolfe")

        def loss_with_gradient() -> Tensor:
            optimiser.zero_grad()
            penalty = QUICK_PENALTY * layer.weight.square().sum() / (2 * len(scores))
            loss: Tensor = self._weighted_loss(layer(scores), targets) + penalty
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
            self.network.head.weight.copy_(layer.weight / spread)
            self.network.head.bias.copy_(layer.bias - layer.weight @ (mean / spread))

    def _weighted_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        smoothing = self.recipe.label_smoothing
        losses = cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        return (losses * self.class_weights[targets]).mean()


def class_weights(counts: Tensor, balance: float) -> Tensor:
    """With a mean of 1 over the labels. A `balance` of 1 makes all classes count the same."""
    weights = counts.clamp(min=1).float() ** -balance
    return weights * counts.sum() / (weights * counts).sum()
