"""The training loop. Each step depends only on the seed and its number, so a run can resume."""

import math
import time
from dataclasses import asdict
from typing import Any

import torch
from torch import nn

from octcadx.learning.data.dataset import TileDataset, TileRecord
from octcadx.learning.data.shard import BatchShard, derived_seed
from octcadx.learning.distributed import DistributedContext
from octcadx.learning.tasks.base import TrainingTask, ValidationMetrics
from octcadx.learning.trainer.checkpoint import (
    CheckpointContents,
    CheckpointFile,
    LoopState,
    Tensors,
    cpu_copies,
)
from octcadx.learning.trainer.reporting import ProgressReporter
from octcadx.learning.trainer.schedule import Schedule
from octcadx.learning.trainer.stepper import DivergenceError, OptimiserStepper, at_least_two

_MIN_SECONDS_BETWEEN_SAVES = 2
_TRAINING_TO_SAVING_RATIO = 60
"""The time between checkpoints is at least this many times as long as saving one takes."""
_BATCHES_FOR_NORM = 8
_MIN_LOSS_SCALE = 2**-8


class TrainingLoop:
    """Trains any task, with validation, checkpoints, and a fallback to full precision."""

    def __init__(
        self,
        task: TrainingTask[Any],
        training: TileDataset,
        validation: TileDataset,
        distributed: DistributedContext,
        gigabytes: float | None = None,
    ) -> None:
        self._task, self._distributed = task, distributed
        self._training, self._validation = training, validation
        self._stepper = OptimiserStepper(task, training, distributed, gigabytes)
        self.schedule = Schedule.for_recipe(task.recipe, len(training.records))
        self._done, self._epoch_loss = 0, 0.0
        self._best: Tensors = {}
        self._fallbacks: list[CheckpointContents] = []
        """The states to return to if mixed precision diverges: the first, and the last good one."""

    def run(
        self, seed: int, checkpoint: CheckpointFile, reporter: ProgressReporter
    ) -> ValidationMetrics:
        """Train the task in place, and return the validation metrics of the weights it keeps."""
        self._remember_fallback()
        if stored := checkpoint.read():
            self._restore(stored)
            self._remember_fallback()
        first_save = _MIN_SECONDS_BETWEEN_SAVES
        while True:
            try:
                self._train(seed, checkpoint, reporter, time.monotonic() + first_save)
                break
            except DivergenceError:
                if not self._fallbacks:
                    raise
            # Finite weights can still be ruined. If they diverge again, the first state is next.
            self._restore(self._fallbacks.pop())
            self._distributed.fall_back_to_full_precision()
            first_save = 0  # so that a resumed run stays in full precision
        if self._best:
            self._task.load_state_dict(self._best)
        return self.schedule.best if self._validation.records else {}

    def finished_state(self) -> CheckpointContents:
        """The state after `run`, which needs no optimiser, since no step is left."""
        groups, numbers = self._state()
        return CheckpointContents({"task": groups["task"]}, numbers)

    def _train(
        self, seed: int, checkpoint: CheckpointFile, reporter: ProgressReporter, next_save: float
    ) -> None:
        steps = self._training.steps_per_epoch
        while self._done < self.schedule.end * steps:
            epoch, start = divmod(self._done, steps)
            for batch in self._training.batches(derived_seed(seed, 1, epoch))[start:]:
                rate = self.schedule.rate((self._done + 0.5) / steps)
                loss = self._stepper.step(batch, derived_seed(seed, 2, self._done), rate)
                self._done, self._epoch_loss = self._done + 1, self._epoch_loss + loss / steps
                validation_loss = None if self._done % steps else self._end_epoch(epoch + 1)
                if self._distributed.rank == 0 and (now := time.monotonic()) >= next_save:
                    checkpoint.write(self._state())
                    pause = _TRAINING_TO_SAVING_RATIO * (time.monotonic() - now)
                    next_save = now + max(pause, _MIN_SECONDS_BETWEEN_SAVES)
                reporter.report_step(
                    self._done, self.schedule.end * steps, loss, validation_loss, batch
                )

    def _end_epoch(self, epochs: int) -> float | None:
        """Validate if the schedule says so, and return the validation loss if there is one."""
        # Without validation patients, the training loss decides when there is a plateau.
        metrics, self._epoch_loss = {"loss": self._epoch_loss}, 0
        if not self.schedule.validates_after(epochs):
            return None
        if self._task.recipe.remeasures_norm and epochs == self.schedule.end:
            batches = self._stepper.split_to_fit_memory(
                self._training.batches(0)[:_BATCHES_FOR_NORM]
            )
            _recompute_batch_norm(self._task, self._training, batches, self._distributed.device)
        state = self._state()
        # In float16 a step whose gradients overflow is skipped, and the loss's scale is halved.
        always_overflows = state.numbers["precision"].get("scale", 1) < _MIN_LOSS_SCALE
        if not self._distributed.all_agree(state.is_finite() and not always_overflows):
            raise DivergenceError
        if self._validation.records:
            batches = self._stepper.split_to_fit_memory(self._validation.batches(0))
            metrics = validate(self._task, self._validation, batches, self._distributed.device)
        metrics = self._distributed.fabric.broadcast(metrics)  # so that all processes stop together
        if not all(map(math.isfinite, metrics.values())):
            raise DivergenceError
        if self.schedule.update(epochs, metrics):
            may_worsen = self.schedule.keeps_best and epochs < self.schedule.end
            self._best = cpu_copies(self._task.state_dict()) if may_worsen else {}
        if epochs < self.schedule.end:
            self._remember_fallback()
        return metrics["loss"] if self._validation.records else None

    def _remember_fallback(self) -> None:
        """Keep a copy of the current state, unless the run is already in full precision."""
        mixed = self._distributed.is_mixed
        self._fallbacks = [*self._fallbacks[:1], self._state().copy()] if mixed else []

    def _state(self) -> CheckpointContents:
        groups = {"task": self._task.state_dict(), "best": self._best}
        for index, moments in self._stepper.optimiser.state_dict()["state"].items():
            groups[str(index)] = moments
        numbers: LoopState = {
            "done": self._done,
            "epoch_loss": self._epoch_loss,
            "schedule": asdict(self.schedule),
            "capacity": self._stepper.capacity,
            "precision": self._distributed.fabric.strategy.precision.state_dict(),
            "fell_back": self._distributed.fell_back,
        }
        return CheckpointContents(groups, numbers)

    def _restore(self, state: CheckpointContents) -> None:
        groups, numbers = state
        self._task.load_state_dict(groups.pop("task"))
        self._best = groups.pop("best", {})
        self._stepper.restore({int(index): moments for index, moments in groups.items()})
        self._done, self._epoch_loss = numbers["done"], numbers["epoch_loss"]
        self.schedule = Schedule(**numbers["schedule"])
        self._stepper.capacity = min(self._stepper.capacity, numbers["capacity"])
        if numbers.get("fell_back"):
            self._distributed.fall_back_to_full_precision()
        elif numbers["precision"]:
            self._distributed.fabric.strategy.precision.load_state_dict(numbers["precision"])


@torch.no_grad()
def validate(
    task: TrainingTask[Any],
    dataset: TileDataset,
    batches: list[list[TileRecord]],
    device: torch.device,
) -> ValidationMetrics:
    """Validate with the same batches and views every time, so that results can be compared."""
    return task.eval().validate(
        (dataset.load(batch, device), BatchShard(seed, len(batch), device))
        for seed, batch in enumerate(batches)
    )


@torch.no_grad()
def _recompute_batch_norm(
    task: TrainingTask[Any],
    dataset: TileDataset,
    batches: list[list[TileRecord]],
    device: torch.device,
) -> None:
    norms = [m for m in task.eval().modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.train().reset_running_stats()
        norm.momentum = None  # a plain mean of the batches
    for batch in map(at_least_two, batches if norms else []):
        task.loss(dataset.load(batch, device), BatchShard(0, len(batch), device))
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.eval().momentum = momentum
