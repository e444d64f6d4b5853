"""How the learning rate moves, and when a run stops."""

import math
from dataclasses import dataclass, field

from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import ValidationMetrics

_MOST_CHECKS = 50
# The thesis gives none of these three.
_PLATEAU_EPOCHS, _PLATEAU_FACTOR, _PATIENCE_EPOCHS = 5, 0.5, 15
_SECOND_CYCLE = 3
_FORGIVEN_ERRORS, _FORGIVEN_SHARE = 2, 0.02


@dataclass
class Schedule:
    """All its state is plain numbers, which a checkpoint stores."""

    kind: str
    warm_up: float
    end: int
    """The epoch at which the run stops, as far as is known."""
    cycle_start: int = 0
    factor: float = 1
    stale: int = 0
    best: ValidationMetrics = field(default_factory=dict)

    @classmethod
    def of(cls, recipe: Recipe, tiles: int) -> Schedule:
        return cls(recipe.schedule, recipe.warm_up, recipe.epochs_for(tiles))

    @property
    def keeps_best(self) -> bool:
        return self.kind in ("plateau", "cycles")

    def rate(self, epochs: float) -> float:
        """The share of the highest learning rate, after so many epochs."""
        if self.kind in ("constant", "plateau"):
            return self.factor
        done = (epochs - self.cycle_start) / (self.end - self.cycle_start)
        if done < self.warm_up:
            return done / self.warm_up
        return (1 + math.cos(math.pi * (done - self.warm_up) / (1 - self.warm_up))) / 2

    def checks_after(self, epochs: int) -> bool:
        if self.kind == "plateau" or epochs == self.end:
            return True
        return self.kind != "cycles" and epochs % math.ceil(self.end / _MOST_CHECKS) == 0

    def review(self, epochs: int, figures: ValidationMetrics) -> bool:
        """Take in a check, and say whether these are the weights to keep."""
        better = not self.keeps_best or figures["loss"] < self.best.get("loss", math.inf)
        self.best, self.stale = (figures, 0) if better else (self.best, self.stale + 1)
        if self.kind == "plateau" and self.stale >= _PATIENCE_EPOCHS:
            self.end = epochs
        elif self.kind == "plateau" and self.stale and self.stale % _PLATEAU_EPOCHS == 0:
            self.factor *= _PLATEAU_FACTOR
        elif self.kind == "cycles" and self.cycle_start == 0 and _has_more_to_learn(figures):
            self.cycle_start, self.end = epochs, epochs * (1 + _SECOND_CYCLE)
        return better


def _has_more_to_learn(figures: ValidationMetrics) -> bool:
    count = figures.get("count", 0)
    errors = round(count * (1 - figures.get("accuracy", 1)))
    return errors > _FORGIVEN_ERRORS + _FORGIVEN_SHARE * count
