"""The learning-rate schedule and early stopping."""

import math
from dataclasses import dataclass, field

from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import ValidationMetrics

_MAX_VALIDATIONS = 50
# The thesis leaves these three unspecified.
_PLATEAU_EPOCHS, _PLATEAU_FACTOR, _PATIENCE_EPOCHS = 5, 0.5, 15
_SECOND_CYCLE_FACTOR = 3
_TOLERATED_ERRORS, _TOLERATED_ERROR_RATE = 2, 0.02


@dataclass
class Schedule:
    """Gives the learning rate, and decides when to validate and when to stop.

    Checkpoints store its fields by name.
    """

    kind: str
    warm_up: float
    end: int
    """The epoch at which the run stops. Validation results may move it."""
    cycle_start: int = 0
    factor: float = 1
    stale: int = 0
    """The number of validations since the best one."""
    best: ValidationMetrics = field(default_factory=dict)

    @classmethod
    def for_recipe(cls, recipe: Recipe, tiles: int) -> Schedule:
        return cls(recipe.schedule, recipe.warm_up, recipe.epochs_for(tiles))

    @property
    def keeps_best(self) -> bool:
        return self.kind in ("plateau", "cycles")

    def rate(self, epochs: float) -> float:
        """Return the learning rate after `epochs` epochs, as a fraction of the peak rate."""
        if self.kind in ("constant", "plateau"):
            return self.factor
        done = (epochs - self.cycle_start) / (self.end - self.cycle_start)
        if done < self.warm_up:
            return done / self.warm_up
        return (1 + math.cos(math.pi * (done - self.warm_up) / (1 - self.warm_up))) / 2

    def validates_after(self, epochs: int) -> bool:
        if self.kind == "plateau" or epochs == self.end:
            return True
        return self.kind != "cycles" and epochs % math.ceil(self.end / _MAX_VALIDATIONS) == 0

    def update(self, epochs: int, metrics: ValidationMetrics) -> bool:
        """Record a validation's metrics, and return whether to keep the current weights."""
        better = not self.keeps_best or metrics["loss"] < self.best.get("loss", math.inf)
        self.best, self.stale = (metrics, 0) if better else (self.best, self.stale + 1)
        if self.kind == "plateau" and self.stale >= _PATIENCE_EPOCHS:
            self.end = epochs
        elif self.kind == "plateau" and self.stale and self.stale % _PLATEAU_EPOCHS == 0:
            self.factor *= _PLATEAU_FACTOR
        elif self.kind == "cycles" and self.cycle_start == 0 and _has_more_to_learn(metrics):
            self.cycle_start, self.end = epochs, epochs * (1 + _SECOND_CYCLE_FACTOR)
        return better


def _has_more_to_learn(metrics: ValidationMetrics) -> bool:
    count = metrics.get("count", 0)
    errors = round(count * (1 - metrics.get("accuracy", 1)))
    return errors > _TOLERATED_ERRORS + _TOLERATED_ERROR_RATE * count
