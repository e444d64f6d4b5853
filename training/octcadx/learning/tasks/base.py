"""What the loop trains. A method is a task: its views, its head and its loss."""

from collections.abc import Iterable

from torch import Tensor, nn

from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.networks.network import Network
from octcadx.learning.recipes.recipe import Recipe

ValidationMetrics = dict[str, float]


class TrainingTask[Lesson](nn.Module):
    network: Network
    fewest_tiles = 1
    """That a process needs in a step."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe

    def prepare(self, batch: Batch, share: BatchShard) -> Lesson:
        """What the network is shown, and what it should answer. Always at full precision."""
        raise NotImplementedError

    def loss(self, lesson: Lesson, share: BatchShard) -> Tensor:
        """The mean over this process's windows."""
        raise NotImplementedError

    def pictures(self, lesson: Lesson) -> dict[str, Tensor]:
        """What the task sees of the first tile, by caption: (channels, ...) each."""
        raise NotImplementedError

    def check(self, batches: Iterable[tuple[Batch, BatchShard]]) -> ValidationMetrics:
        """Figures on held-back patients, with at least their `loss`."""
        losses = [self.loss(self.prepare(batch, share), share).item() for batch, share in batches]
        return {"loss": sum(losses) / len(losses)}
