"""The two ways to fit a classifier to labels: all of it, or its linear layer alone."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from octcadx.learning import recipes
from octcadx.learning.augmentation import augment
from octcadx.learning.examples import Batch, Examples
from octcadx.learning.loop import train
from octcadx.learning.network import Classifier, pool_windows
from octcadx.progress import Progress, Step


def fit_network(network: Classifier, examples: Examples, epochs: int, progress: Progress) -> None:
    for name in recipes.FROZEN_MODULES:
        network.encoder.get_submodule(name).requires_grad_(False)
    device, steps = network.head.weight.device, epochs * len(examples)
    groups = [
        {"params": [weights for weights in part.parameters() if weights.requires_grad]}
        for part in (network.encoder, network.head)
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=recipes.WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        [recipes.LEARNING_RATE, recipes.HEAD_LEARNING_RATE],
        # The schedule divides by zero if its warm-up is exactly one step.
        total_steps=max(steps, round(2 / recipes.WARM_UP)),
        pct_start=recipes.WARM_UP,
        cycle_momentum=False,
    )
    weights = examples.class_weights().to(device)

    def loss_of(running: nn.Module, batch: Batch) -> Tensor:
        tiles, owners, spans, targets = augment(batch)
        logits = running(tiles, owners, spans)
        return _weighted_loss(logits, targets, weights, recipes.LABEL_SMOOTHING)

    batches = (batch for _ in range(epochs) for batch in examples.batches(shuffle=True))
    train(network, optimiser, schedule, loss_of, batches, steps, device, progress)


def fit_head(network: Classifier, examples: Examples, progress: Progress) -> None:
    """Logistic regression on the frozen encoder's standardised features."""
    features = window_features(network, examples, "Measuring patches", progress)
    mean, spread = features.mean(dim=0), features.std(dim=0) + 1e-3
    scores, weights = (features - mean) / spread, examples.class_weights()
    layer = nn.Linear(features.shape[1], len(examples.classes))
    optimiser = torch.optim.LBFGS(layer.parameters(), max_iter=5, line_search_fn="strong_wolfe")

    def loss_with_gradient() -> Tensor:
        optimiser.zero_grad()
        penalty = recipes.QUICK_PENALTY * layer.weight.square().sum() / (2 * len(scores))
        loss = _weighted_loss(layer(scores), examples.targets, weights, 0) + penalty
        loss.backward()
        return loss.detach()

    rounds = recipes.QUICK_ITERATIONS // 5
    for done in range(1, rounds + 1):
        progress(Step("Training", done, rounds, float(optimiser.step(loss_with_gradient))))
    with torch.no_grad():
        network.head.weight.copy_(layer.weight / spread)
        network.head.bias.copy_(layer.bias - layer.weight @ (mean / spread))


@torch.no_grad()
def window_features(
    network: Classifier, examples: Examples, stage: str, progress: Progress
) -> Tensor:
    """(windows, channels) on the CPU, in the order of `examples.targets`."""
    network.eval()
    pooled = []
    for done, batch in enumerate(examples.batches(shuffle=False), 1):
        maps = network.features(batch.tiles.to(network.head.weight.device)).cpu()
        pooled.append(pool_windows(maps, batch.owners, batch.spans))
        progress(Step(stage, done, len(examples)))
    return torch.cat(pooled)


def _weighted_loss(logits: Tensor, targets: Tensor, weights: Tensor, smoothing: float) -> Tensor:
    losses = cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
    return (losses * weights[targets]).mean()
