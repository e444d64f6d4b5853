"""One optimiser step on one batch: shared among processes, and cut into pieces that fit."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from timm.optim.lars import Lars
from torch import Tensor, nn

from octcadx.errors import UserError, is_out_of_memory
from octcadx.language import tr
from octcadx.learning.data.dataset import TileDataset, TileRecord
from octcadx.learning.data.shard import BatchShard, derived_seed
from octcadx.learning.distributed import DistributedContext
from octcadx.learning.hardware import NO_ROOM, free_bytes
from octcadx.learning.tasks.base import TrainingTask

# Of the free memory, for what the forward pass keeps. The backward pass needs room too.
_USABLE = 0.5


class DivergenceError(UserError):
    """Some number of the run is NaN or infinite. All its processes raise this together."""

    def __init__(self) -> None:
        super().__init__(tr("Training diverged, and no model was made. Lower the learning rate."))


class _Running(nn.Module):
    """Fabric would cast tensors to 16 bits on their way in, so the lesson comes in a closure."""

    def __init__(self, task: TrainingTask[Any]) -> None:
        super().__init__()
        self.task = task

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return loss()


class OptimiserStepper:
    def __init__(
        self,
        task: TrainingTask[Any],
        examples: TileDataset,
        team: DistributedContext,
        gigabytes: float | None,
    ):
        self._task, self._examples, self._team = task.to(team.device), examples, team
        for name in task.recipe.frozen:
            task.network.encoder.get_submodule(name).requires_grad_(False)
        self.capacity = self._measure_capacity(gigabytes)
        """The input values that one process can take at once."""
        self.optimiser = _optimiser(task)
        self._highest_rates = [group["lr"] for group in self.optimiser.param_groups]
        self._running, self._stepping = team.fabric.setup(_Running(task), self.optimiser)

    def step(self, batch: Sequence[TileRecord], seed: int, rate: float) -> float:
        """Returns the batch's loss."""
        for group, highest in zip(self.optimiser.param_groups, self._highest_rates, strict=True):
            group["lr"] = highest * rate
        self._task.train()
        while True:
            pieces = self._pieces(batch)
            try:
                loss = self._backward(batch, pieces, seed)
                break
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self.capacity = min(self.capacity, _values(batch) // len(pieces)) // 2
            if self._team.size > 1:  # the others cannot be called back from their step
                raise UserError(
                    tr("A batch did not fit in memory. Limit it with the memory option.")
                )
            if self.capacity == 0 or len(pieces) == len(self._pieces(batch, capacity=1)):
                raise UserError(tr(NO_ROOM))
        if not math.isfinite(loss):
            raise DivergenceError
        self._stepping.step()
        return loss

    def restore(self, moments: dict[int, dict[str, Tensor]]) -> None:
        weights = [one for group in self.optimiser.param_groups for one in group["params"]]
        for index, some in moments.items():
            for name, moment in some.items():
                # Stored in plain order; a fused optimiser assumes the layout of the weights.
                if moment.ndim > 1:
                    some[name] = torch.empty_like(weights[index]).copy_(moment)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})

    def fitted_to_memory(self, plan: list[list[TileRecord]]) -> list[list[TileRecord]]:
        """For passes that each process makes alone."""
        return [batch[piece] for batch in plan for piece in self._pieces(batch)]

    def _pieces(self, batch: Sequence[TileRecord], capacity: int | None = None) -> list[slice]:
        needed = math.ceil(_values(batch) / ((capacity or self.capacity) * self._team.size))
        most = max(len(batch) // (self._task.fewest_tiles * self._team.size), 1)
        return _even_parts(len(batch), min(needed, most))

    def _backward(self, batch: Sequence[TileRecord], pieces: list[slice], seed: int) -> float:
        team, task = self._team, self._task
        self.optimiser.zero_grad()
        total = torch.zeros((), device=team.device)
        for number, piece in enumerate(pieces):
            tiles = at_least_two(batch[piece])
            # Too few tiles to share are done by every process alike.
            shared = team.size > 1 and len(tiles) >= task.fewest_tiles * team.size
            part = _even_parts(len(tiles), team.size)[team.rank] if shared else slice(0, len(tiles))
            share = BatchShard(
                derived_seed(seed, number), len(tiles), team.device, part, team if shared else None
            )
            torch.manual_seed(derived_seed(seed, number, team.rank + 1))  # for dropout
            lesson = task.prepare(self._examples.load(tiles[part], team.device), share)
            weight = _windows(tiles[part]) / _windows(tiles) * (team.size if shared else 1)
            weight *= _windows(batch[piece]) / _windows(batch)
            with team.fabric.no_backward_sync(self._running, enabled=piece is not pieces[-1]):
                with team.sharing_batch_norm(shared):
                    loss = self._running(partial(task.loss, lesson, share)) * weight
                team.fabric.backward(loss)
            total += loss.detach()
        return team.total(total).item() / team.size

    def _measure_capacity(self, gigabytes: float | None) -> int:
        """From what a trial keeps for its backward pass, since the CPU gives no second chance."""
        task, team, kept = self._task, self._team, {}
        trial = [min(self._examples.all, key=lambda example: math.prod(example.shape))] * 2
        statistics = [buffer.clone() for buffer in task.buffers()]

        def keep(tensor: Tensor) -> Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        share = BatchShard(0, len(trial), team.device)
        lesson = task.train().prepare(self._examples.load(trial, team.device), share)
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            task.loss(lesson, share)
        for buffer, before in zip(task.buffers(), statistics, strict=True):
            buffer.copy_(before)
        for weights in task.parameters():
            kept.pop(weights.untyped_storage().data_ptr(), None)

        neighbours = team.local_size if team.device.type == "cpu" else 1
        optimiser_state = 3 * sum(weights.nbytes for weights in task.parameters())
        free = (
            gigabytes * 1e9 if gigabytes else free_bytes(team.device) / neighbours - optimiser_state
        )
        capacity = max(int(_USABLE * free / sum(kept.values()) * _values(trial)), 1)
        return int(team.fabric.all_gather(torch.tensor(capacity)).min())  # type: ignore[union-attr]


def at_least_two(tiles: Sequence[TileRecord]) -> Sequence[TileRecord]:
    """Some 2D backbones have batch norm on a pooled map, which one tile alone would crash."""
    return [*tiles, *tiles] if len(tiles) == 1 and len(tiles[0].shape) == 3 else tiles


def _optimiser(task: TrainingTask[Any]) -> torch.optim.Optimizer:
    recipe, in_encoder = task.recipe, set(task.network.encoder.parameters())
    learning = [weights for weights in task.parameters() if weights.requires_grad]
    groups = [
        {"params": [w for w in learning if w in in_encoder], "lr": recipe.learning_rate},
        {
            "params": [w for w in learning if w not in in_encoder],
            "lr": recipe.head_rate or recipe.learning_rate,
        },
    ]
    make: Any = {
        "adam": partial(torch.optim.Adam, betas=(recipe.momentum, 0.999), fused=True),
        "adamw": partial(torch.optim.AdamW, betas=(recipe.momentum, 0.999), fused=True),
        "sgd": partial(torch.optim.SGD, momentum=recipe.momentum),
        "lars": partial(Lars, momentum=recipe.momentum),
    }[recipe.optimiser]
    optimiser: torch.optim.Optimizer = make(groups, weight_decay=recipe.weight_decay)
    return optimiser


def _even_parts(count: int, parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(count * n // parts for n in range(parts + 1))]


def _values(examples: Sequence[TileRecord]) -> int:
    return sum(math.prod(example.shape) for example in examples)


def _windows(examples: Sequence[TileRecord]) -> int:
    return sum(len(example.spans) for example in examples)
