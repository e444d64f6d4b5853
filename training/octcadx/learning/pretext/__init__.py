"""Tasks that need no labels. A file names its own in `TASKS`, by their `PretrainMethod`."""

from collections.abc import Callable
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask
from octcadx.runs.config import PretrainMethod

PRETEXTS: dict[PretrainMethod, Callable[[Any, Recipe], TrainingTask[Any]]] = {
    method: task
    for module in iter_modules(__path__, f"{__name__}.")
    for method, task in getattr(import_module(module.name), "TASKS", {}).items()
}
