"""SimSiam: predict a tile's other view's embedding, with no negatives."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from octcadx.learning.data.shard import BatchShard
from octcadx.learning.pretext.contrast import TwoViewTask
from octcadx.learning.recipes.recipe import Recipe


class SimSiam(TwoViewTask):
    def __init__(self, encoder: Any, recipe: Recipe) -> None:
        super().__init__(encoder, recipe)
        bottleneck, width = recipe.projection
        self.projector = nn.Sequential(
            *_layer(self.network.width, width), *_layer(width, width), *_layer(width, width)[:2]
        )
        self.predictor = nn.Sequential(*_layer(width, bottleneck), nn.Linear(bottleneck, width))

    def loss(self, lesson: Tensor, share: BatchShard) -> Tensor:
        embedded = self.projector(self.network.pooled(lesson.flatten(0, 1)))
        predicted = self.predictor(embedded)
        return negative_cosine(predicted.unflatten(0, (-1, 2)), embedded.unflatten(0, (-1, 2)))


def negative_cosine(predicted: Tensor, embedded: Tensor) -> Tensor:
    """Both are (tiles, 2, width). Without the stopped gradient, all embeddings would collapse."""
    return -cosine_similarity(predicted.float(), embedded.flip(1).detach().float(), dim=2).mean()


def _layer(given: int, made: int) -> list[nn.Module]:
    return [nn.Linear(given, made, bias=False), nn.BatchNorm1d(made), nn.ReLU()]


TASKS = {"simsiam": SimSiam}
