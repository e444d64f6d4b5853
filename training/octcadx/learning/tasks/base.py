"""The base class of everything that the training loop can train."""

from collections.abc import Iterable

from torch import Tensor, nn

from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.networks.network import Network
from octcadx.learning.recipes.recipe import Recipe

ValidationMetrics = dict[str, float]


class TrainingTask[TaskInput](nn.Module):
    """A network with its augmentations and its loss.

    `TaskInput` is the type that `prepare` makes from a batch, and that `loss` and `previews` take.
    """

    network: Network
    min_tiles = 1
    """The fewest tiles that one process needs in a step."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe

    def prepare(self, batch: Batch, shard: BatchShard) -> TaskInput:
        """Make the network's input and its targets. This always runs in full precision."""
        raise NotImplementedError

    def loss(self, inputs: TaskInput, shard: BatchShard) -> Tensor:
        """Return the mean loss over this process's windows."""
        raise NotImplementedError

    def previews(self, inputs: TaskInput) -> dict[str, Tensor]:
        """Return images of the first tile, by caption. Each has the shape (channels, ...)."""
        raise NotImplementedError

    def validate(self, batches: Iterable[tuple[Batch, BatchShard]]) -> ValidationMetrics:
        """Return the metrics on the validation batches. They always include `loss`."""
        losses = [self.loss(self.prepare(batch, shard), shard).item() for batch, shard in batches]
        return {"loss": sum(losses) / len(losses)}
