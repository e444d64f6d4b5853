"""The one training loop. Each step follows from the seed and its number, so it can be resumed."""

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
from octcadx.learning.trainer.checkpoint import Checkpoint, Tensors, TrainingState, on_cpu
from octcadx.learning.trainer.reporting import ProgressReporter
from octcadx.learning.trainer.schedule import Schedule
from octcadx.learning.trainer.stepper import DivergenceError, OptimiserStepper, at_least_two

_FEWEST_SECONDS_BETWEEN_SAVES = 2
_TRAINING_FOR_EACH_SAVE = 60
"""Times as long as a save takes."""
_BATCHES_FOR_NORM = 8
_LOWEST_LOSS_SCALE = 2**-8


class TrainingLoop:
    def __init__(
        self,
        task: TrainingTask[Any],
        fitting: TileDataset,
        validation: TileDataset,
        team: DistributedContext,
        gigabytes: float | None = None,
    ) -> None:
        self._task, self._fitting, self._validation, self._team = task, fitting, validation, team
        self._stepper = OptimiserStepper(task, fitting, team, gigabytes)
        self.schedule = Schedule.of(task.recipe, len(fitting.all))
        self._done, self._epoch_loss = 0, 0.0
        self._best: Tensors = {}
        self._fallbacks: list[TrainingState] = []
        """Where to go back to if mixed precision diverges: the start, then the last sound state."""

    def run(
        self, seed: int, checkpoint: Checkpoint, watcher: ProgressReporter
    ) -> ValidationMetrics:
        """Train the task in place, and return the kept weights' figures on held-back patients."""
        self._note_sound_state()
        if stored := checkpoint.read():
            self._restore(stored)
            self._note_sound_state()
        first_save = _FEWEST_SECONDS_BETWEEN_SAVES
        while True:
            try:
                self._train(seed, checkpoint, watcher, time.monotonic() + first_save)
                break
            except DivergenceError:
                if not self._fallbacks:
                    raise
            # Weights that are finite may be spoilt all the same, and then the start is next.
            self._restore(self._fallbacks.pop())
            self._team.fall_back_to_full_precision()
            first_save = 0  # so that a resumed run stays in full precision
        if self._best:
            self._task.load_state_dict(self._best)
        return self.schedule.best if self._validation.all else {}

    def _train(
        self, seed: int, checkpoint: Checkpoint, watcher: ProgressReporter, next_save: float
    ) -> None:
        steps = self._fitting.steps
        while self._done < self.schedule.end * steps:
            epoch, start = divmod(self._done, steps)
            for batch in self._fitting.plan(derived_seed(seed, 1, epoch))[start:]:
                rate = self.schedule.rate((self._done + 0.5) / steps)
                loss = self._stepper.step(batch, derived_seed(seed, 2, self._done), rate)
                self._done, self._epoch_loss = self._done + 1, self._epoch_loss + loss / steps
                checked = None if self._done % steps else self._end_epoch(epoch + 1)
                if self._team.rank == 0 and (now := time.monotonic()) >= next_save:
                    checkpoint.write(self._state())
                    pause = _TRAINING_FOR_EACH_SAVE * (time.monotonic() - now)
                    next_save = now + max(pause, _FEWEST_SECONDS_BETWEEN_SAVES)
                watcher.stepped(self._done, self.schedule.end * steps, loss, checked, batch)

    def _end_epoch(self, epochs: int) -> float | None:
        """Returns the loss on held-back patients, if it was measured."""
        # With no patient to spare, a plateau is judged by the training loss.
        figures, self._epoch_loss = {"loss": self._epoch_loss}, 0
        if not self.schedule.checks_after(epochs):
            return None
        if self._task.recipe.remeasures_norm and epochs == self.schedule.end:
            plan = self._stepper.fitted_to_memory(self._fitting.plan(0)[:_BATCHES_FOR_NORM])
            _remeasure_norm(self._task, self._fitting, plan, self._team.device)
        state = self._state()
        # In float16 a step whose gradients overflow is skipped, and the loss's scale is halved.
        only_skips = state.numbers["precision"].get("scale", 1) < _LOWEST_LOSS_SCALE
        if not self._team.all_agree(state.is_finite() and not only_skips):
            raise DivergenceError
        if self._validation.all:
            plan = self._stepper.fitted_to_memory(self._validation.plan(0))
            figures = validate(self._task, self._validation, plan, self._team.device)
        figures = self._team.fabric.broadcast(figures)  # so that all stop together
        if not all(map(math.isfinite, figures.values())):
            raise DivergenceError
        if self.schedule.review(epochs, figures):
            may_worsen = self.schedule.keeps_best and epochs < self.schedule.end
            self._best = on_cpu(self._task.state_dict()) if may_worsen else {}
        if epochs < self.schedule.end:
            self._note_sound_state()
        return figures["loss"] if self._validation.all else None

    def _note_sound_state(self) -> None:
        """Full precision has nothing to fall back on, once it has passed a check."""
        mixed = self._team.is_mixed
        self._fallbacks = [*self._fallbacks[:1], self._state().copied()] if mixed else []

    def _state(self) -> TrainingState:
        groups = {"task": self._task.state_dict(), "best": self._best}
        for index, moments in self._stepper.optimiser.state_dict()["state"].items():
            groups[str(index)] = moments
        numbers = {
            "done": self._done,
            "epoch_loss": self._epoch_loss,
            "schedule": asdict(self.schedule),
            "capacity": self._stepper.capacity,
            "precision": self._team.fabric.strategy.precision.state_dict(),
            "fell_back": self._team.fell_back,
        }
        return TrainingState(groups, numbers)

    def _restore(self, state: TrainingState) -> None:
        groups, numbers = state
        self._task.load_state_dict(groups.pop("task"))
        self._best = groups.pop("best", {})
        self._stepper.restore({int(index): moments for index, moments in groups.items()})
        self._done, self._epoch_loss = numbers["done"], numbers["epoch_loss"]
        self.schedule = Schedule(**numbers["schedule"])
        self._stepper.capacity = min(self._stepper.capacity, numbers["capacity"])
        if numbers.get("fell_back"):
            self._team.fall_back_to_full_precision()
        elif numbers["precision"]:
            self._team.fabric.strategy.precision.load_state_dict(numbers["precision"])


@torch.no_grad()
def validate(
    task: TrainingTask[Any],
    examples: TileDataset,
    plan: list[list[TileRecord]],
    device: torch.device,
) -> ValidationMetrics:
    """With the same batches and views every time, so that two checks can be compared."""
    return task.eval().check(
        (examples.load(batch, device), BatchShard(seed, len(batch), device))
        for seed, batch in enumerate(plan)
    )


@torch.no_grad()
def _remeasure_norm(
    task: TrainingTask[Any],
    examples: TileDataset,
    plan: list[list[TileRecord]],
    device: torch.device,
) -> None:
    norms = [m for m in task.eval().modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.train().reset_running_stats()
        norm.momentum = None  # a plain mean of the batches
    for batch in map(at_least_two, plan if norms else []):
        task.loss(examples.load(batch, device), BatchShard(0, len(batch), device))
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.eval().momentum = momentum
