"""SimSiam."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from octcadx.learning.data.shard import BatchShard
from octcadx.learning.pretext.contrast import TwoViewTask
from octcadx.learning.recipes.recipe import Recipe


class SimSiam(TwoViewTask):
    """Predicts the embedding of a tile's other view. It uses no negatives."""

    def __init__(self, encoder: Any, recipe: Recipe) -> None:
        super().__init__(encoder, recipe)
        bottleneck, width = recipe.projection
        self.projector = nn.Sequential(
            *_layer(self.network.width, width), *_layer(width, width), *_layer(width, width)[:2]
        )
        self.predictor = nn.Sequential(*_layer(width, bottleneck), nn.Linear(bottleneck, width))

    def loss(self, inputs: Tensor, shard: BatchShard) -> Tensor:
        embedded = self.projector(self.network.pooled(inputs.flatten(0, 1)))
        predicted = self.predictor(embedded)
        return negative_cosine(predicted.unflatten(0, (-1, 2)), embedded.unflatten(0, (-1, 2)))


def negative_cosine(predicted: Tensor, embedded: Tensor) -> Tensor:
    """Return SimSiam's loss for two tensors of shape (tiles, 2, width).

    The targets' gradient is stopped, or all embeddings would collapse to one.
    """
    return -cosine_similarity(predicted.float(), embedded.flip(1).detach().float(), dim=2).mean()


def _layer(in_features: int, out_features: int) -> list[nn.Module]:
    return [
        nn.Linear(in_features, out_features, bias=False),
        nn.BatchNorm1d(out_features),
        nn.ReLU(),
    ]
