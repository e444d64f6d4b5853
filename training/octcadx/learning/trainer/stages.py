"""The stages of a run. Each trains one network with the training loop, and has its checkpoint."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from octcadx.learning.data.dataset import TileDataset
from octcadx.learning.data.shard import derived_seed
from octcadx.learning.distributed import DistributedContext
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask, ValidationMetrics
from octcadx.learning.trainer.checkpoint import CheckpointFile
from octcadx.learning.trainer.loop import TrainingLoop
from octcadx.learning.trainer.reporting import ProgressReporter, StepsAround
from octcadx.progress import ProgressCallback
from octcadx.study.runs import Run

# The final fit goes on from a trained network, so it needs only this fraction of the peak rate.
_FINAL_RATE = 0.35


class StageRunner:
    """Runs the stages in order. Progress counts the steps of all of them as one run."""

    def __init__(
        self,
        run: Run,
        distributed: DistributedContext,
        checkpoint: CheckpointFile,
        progress: ProgressCallback,
    ) -> None:
        self._run, self._distributed, self._progress = run, distributed, progress
        self._checkpoint, self._stage, self._steps_done = checkpoint, 0, 0

    def train(
        self,
        task: TrainingTask[Any],
        training: TileDataset,
        validation: TileDataset,
        steps_after: int = 0,
    ) -> tuple[int, ValidationMetrics]:
        """Train the task in place, and return its epochs and its validation metrics."""
        config, stage = self._run.config, self._stage
        loop = TrainingLoop(task, training, validation, self._distributed, config.memory)
        around = StepsAround(self._steps_done, steps_after)
        reporter = ProgressReporter(
            self._run, task, training, self._distributed, self._progress, around
        )
        checkpoint = self._checkpoint.of_stage(stage)
        seed = derived_seed(config.seed, stage) if stage else config.seed
        metrics = loop.run(seed, checkpoint, reporter)
        if steps_after and self._distributed.rank == 0:
            checkpoint.write(loop.finished_state())
        self._stage += 1
        self._steps_done += loop.schedule.end * training.steps_per_epoch
        return loop.schedule.end, metrics


def planned_steps(recipe: Recipe, dataset: TileDataset) -> int:
    return recipe.epochs_for(len(dataset.records)) * dataset.steps_per_epoch


def final_fit(
    recipe: Recipe, training: TileDataset, validation: TileDataset
) -> tuple[Recipe, TileDataset]:
    """The recipe and the tiles of a short last stage, which learns the validation labels too.

    It takes every validation tile, and as many of the others as it has time for.
    """
    new, old = len(validation.records), len(training.records)
    tiles = max(round(recipe.final_fit * recipe.epochs_for(old) * old), 2 * new)
    epochs = math.ceil(tiles / (new + old))
    kept = np.random.default_rng(0).permutation(old)[: max(tiles // epochs - new, new)]
    final = replace(
        recipe,
        learning_rate=_FINAL_RATE * recipe.learning_rate,
        head_rate=recipe.head_rate and _FINAL_RATE * recipe.head_rate,
        schedule="cosine",
        tiles_seen=None,
        epochs=epochs,
    )
    return final, training.with_records([*validation.records, *(training.records[n] for n in kept)])
