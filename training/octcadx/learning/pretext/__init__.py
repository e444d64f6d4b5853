"""The self-supervised pretext tasks. The table in `octcadx.runs.methods` lists them."""

from pkgutil import resolve_name
from typing import Any

from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask
from octcadx.runs.methods import METHODS


def pretext_task(method: str, encoder: Any, recipe: Recipe) -> TrainingTask[Any]:
    """Build the named method's task around an encoder."""
    task: TrainingTask[Any] = _load(METHODS[method].task)(encoder, recipe)
    return task


def pretraining_recipe(method: str, kind: str, dimensions: int) -> Recipe:
    """Return the named method's recipe. `kind` is 'default' or 'paper'."""
    row = METHODS[method]
    reference = row.paper_recipe if kind == "paper" else row.default_recipe
    recipe: Recipe = _load(f"{reference}_3D" if dimensions == 3 else reference)
    return recipe


def _load(reference: str) -> Any:
    return resolve_name(f"octcadx.learning.{reference}")
