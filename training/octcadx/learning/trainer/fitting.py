"""Fitting a run's networks: one with validation patients, or one for each fold."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from octcadx.learning.data.dataset import TileDataset
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask, ValidationMetrics
from octcadx.learning.tasks.classification import ClassificationTask
from octcadx.learning.trainer.checkpoint import cpu_copies
from octcadx.learning.trainer.stages import StageRunner, final_fit, planned_steps
from octcadx.study.models import Weights

MakeTask = Callable[[Recipe, TileDataset], TrainingTask[Any]]


class Fold(NamedTuple):
    """The tiles that one network is trained on, and those of the patients that it holds out."""

    training: TileDataset
    validation: TileDataset


class FittedNetworks(NamedTuple):
    """What a run has trained."""

    task: TrainingTask[Any]
    members: list[Weights]
    """The networks that make up the model."""
    fold_networks: list[Weights]
    """Each fold's network, if the model itself has learnt from that fold's validation patients."""
    epochs: int
    metrics: ValidationMetrics


def weights_of(task: TrainingTask[Any]) -> Weights:
    return {name: tensor.numpy() for name, tensor in cpu_copies(task.network.state_dict()).items()}


def fit_one(recipe: Recipe, fold: Fold, make_task: MakeTask, stages: StageRunner) -> FittedNetworks:
    """Train and validate one network. If the recipe says so, it then learns from every label."""
    task = make_task(recipe, fold.training)
    if not (recipe.final_fit and fold.validation.records):
        epochs, metrics = stages.train(task, *fold)
        return FittedNetworks(task, [weights_of(task)], [], epochs, metrics)
    final_recipe, tiles = final_fit(recipe, *fold)
    epochs, metrics = stages.train(task, *fold, planned_steps(final_recipe, tiles))
    # A new task, because a network cannot be set up twice for several processes.
    final = make_task(final_recipe, fold.training)
    final.load_state_dict(task.state_dict())
    stages.train(final, tiles, tiles.with_records([]))
    return FittedNetworks(final, [weights_of(final)], [weights_of(task)], epochs, metrics)


def fit_ensemble(
    recipe: Recipe, folds: Sequence[Fold], make_task: MakeTask, stages: StageRunner
) -> FittedNetworks:
    """Train a network for each fold. The metrics are those of all out-of-fold logits together."""
    members, outputs = [], []
    for number, fold in enumerate(folds, 1):
        task = make_task(recipe, fold.training)
        assert isinstance(task, ClassificationTask)
        steps_after = sum(planned_steps(recipe, later.training) for later in folds[number:])
        epochs, _ = stages.train(task, *fold, steps_after)
        members.append(weights_of(task))
        outputs.append(task.logits_of(fold.validation))
    logits, targets = (torch.cat(parts) for parts in zip(*outputs, strict=True))
    assert isinstance(task, ClassificationTask)
    return FittedNetworks(task, members, members, epochs, task.metrics(logits, targets))
