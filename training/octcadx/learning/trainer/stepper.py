"""One optimiser step, with the batch divided among processes and into micro-batches that fit."""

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
from octcadx.learning.hardware import OUT_OF_MEMORY, free_bytes
from octcadx.learning.tasks.base import TrainingTask

# The fraction of free memory that activations may take. The backward pass needs the rest.
_USABLE_MEMORY = 0.5


class DivergenceError(UserError):
    """Training produced a NaN or an infinity. All of a run's processes raise this together."""

    def __init__(self) -> None:
        super().__init__(tr("Training diverged, and no model was made. Lower the learning rate."))


class _LossModule(nn.Module):
    """Takes the loss as a closure, because Fabric would cast tensor arguments to 16 bits."""

    def __init__(self, task: TrainingTask[Any]) -> None:
        super().__init__()
        self.task = task

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return loss()


class OptimiserStepper:
    """Owns the optimiser, and takes steps. It accumulates gradients when a batch is too large."""

    def __init__(
        self,
        task: TrainingTask[Any],
        dataset: TileDataset,
        distributed: DistributedContext,
        gigabytes: float | None,
    ) -> None:
        self._task = task.to(distributed.device)
        self._dataset, self._distributed = dataset, distributed
        for name in task.recipe.frozen:
            task.network.encoder.get_submodule(name).requires_grad_(False)
        self.capacity = self._measure_capacity(gigabytes)
        """The number of input values that fit in one process's memory at once."""
        self.optimiser = _optimiser(task)
        self._peak_rates = [group["lr"] for group in self.optimiser.param_groups]
        self._module, self._fabric_optimiser = distributed.fabric.setup(
            _LossModule(task), self.optimiser
        )

    def step(self, batch: Sequence[TileRecord], seed: int, rate: float) -> float:
        """Take one step and return the batch's loss. `rate` is a fraction of the peak rate."""
        for group, peak in zip(self.optimiser.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak * rate
        self._task.train()
        while True:
            micro_batches = self._micro_batches(batch)
            try:
                loss = self._backward(batch, micro_batches, seed)
                break
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self.capacity = min(self.capacity, _input_values(batch) // len(micro_batches)) // 2
            if self._distributed.world_size > 1:  # the other processes cannot retry the step
                raise UserError(
                    tr(
                        "A batch did not fit in memory. Set a limit with "
                        "the memory option, and start the run again."
                    )
                )
            already_smallest = len(micro_batches) == len(self._micro_batches(batch, capacity=1))
            if self.capacity == 0 or already_smallest:
                raise UserError(tr(OUT_OF_MEMORY))
        if not math.isfinite(loss):
            raise DivergenceError
        self._fabric_optimiser.step()
        return loss

    def restore(self, moments: dict[int, dict[str, Tensor]]) -> None:
        weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
        for index, state in moments.items():
            for name, moment in state.items():
                # A checkpoint is contiguous, but a fused optimiser assumes the weights' layout.
                if moment.ndim > 1:
                    state[name] = torch.empty_like(weights[index]).copy_(moment)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})

    def split_to_fit_memory(self, batches: list[list[TileRecord]]) -> list[list[TileRecord]]:
        """Split batches that are too large, for passes that each process makes alone."""
        return [batch[part] for batch in batches for part in self._micro_batches(batch)]

    def _micro_batches(self, batch: Sequence[TileRecord], capacity: int = 0) -> list[slice]:
        processes = self._distributed.world_size
        needed = math.ceil(_input_values(batch) / ((capacity or self.capacity) * processes))
        most = max(len(batch) // (self._task.min_tiles * processes), 1)
        return _even_parts(len(batch), min(needed, most))

    def _backward(self, batch: Sequence[TileRecord], pieces: list[slice], seed: int) -> float:
        distributed, task, fabric = self._distributed, self._task, self._distributed.fabric
        device, rank, processes = distributed.device, distributed.rank, distributed.world_size
        self.optimiser.zero_grad()
        total = torch.zeros((), device=device)
        for number, piece in enumerate(pieces):
            tiles = at_least_two(batch[piece])
            # If there are too few tiles to divide, every process takes all of them.
            divided = processes > 1 and len(tiles) >= task.min_tiles * processes
            part = _even_parts(len(tiles), processes)[rank] if divided else slice(0, len(tiles))
            peers = distributed if divided else None
            shard = BatchShard(derived_seed(seed, number), len(tiles), device, part, peers)
            torch.manual_seed(derived_seed(seed, number, rank + 1))  # for dropout
            inputs = task.prepare(self._dataset.load(tiles[part], device), shard)
            weight = _windows(tiles[part]) / _windows(tiles) * (processes if divided else 1)
            weight *= _windows(batch[piece]) / _windows(batch)
            with fabric.no_backward_sync(self._module, enabled=piece is not pieces[-1]):
                with distributed.sync_batch_norm(divided):
                    loss = self._module(partial(task.loss, inputs, shard)) * weight
                fabric.backward(loss)
            total += loss.detach()
        return distributed.all_reduce(total).item() / processes

    def _measure_capacity(self, gigabytes: float | None) -> int:
        """Estimate the capacity from the activations of a trial batch.

        Waiting for an error is not enough: on a CPU, running out of memory may kill the process.
        """
        task, distributed, saved = self._task, self._distributed, {}
        trial = [min(self._dataset.records, key=lambda record: math.prod(record.shape))] * 2
        statistics = [buffer.clone() for buffer in task.buffers()]

        def keep(tensor: Tensor) -> Tensor:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        shard = BatchShard(0, len(trial), distributed.device)
        inputs = task.train().prepare(self._dataset.load(trial, distributed.device), shard)
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            task.loss(inputs, shard)
        for buffer, before in zip(task.buffers(), statistics, strict=True):
            buffer.copy_(before)
        for weights in task.parameters():
            saved.pop(weights.untyped_storage().data_ptr(), None)

        processes = distributed.local_world_size if distributed.device.type == "cpu" else 1
        optimiser_state = 3 * sum(weights.nbytes for weights in task.parameters())
        available = free_bytes(distributed.device) / processes - optimiser_state
        free = gigabytes * 1e9 if gigabytes else available
        capacity = max(int(_USABLE_MEMORY * free / sum(saved.values()) * _input_values(trial)), 1)
        return int(distributed.fabric.all_gather(torch.tensor(capacity)).min())  # type: ignore[union-attr]


def at_least_two(tiles: Sequence[TileRecord]) -> Sequence[TileRecord]:
    """Repeat a single 2D tile, which would crash backbones with batch norm on a pooled map."""
    return [*tiles, *tiles] if len(tiles) == 1 and len(tiles[0].shape) == 3 else tiles


def _optimiser(task: TrainingTask[Any]) -> torch.optim.Optimizer:
    recipe, in_encoder = task.recipe, set(task.network.encoder.parameters())
    trainable = [weights for weights in task.parameters() if weights.requires_grad]
    groups = [
        {"params": [w for w in trainable if w in in_encoder], "lr": recipe.learning_rate},
        {
            "params": [w for w in trainable if w not in in_encoder],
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


def _input_values(records: Sequence[TileRecord]) -> int:
    return sum(math.prod(record.shape) for record in records)


def _windows(records: Sequence[TileRecord]) -> int:
    return sum(len(record.spans) for record in records)
