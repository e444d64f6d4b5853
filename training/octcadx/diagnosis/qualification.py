"""Whether a model has shown enough to be believed when it finds no lesion."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt

FEWEST_LESIONS = 5
_LOWEST_SENSITIVITY = 0.8


class LesionCount(BaseModel):
    """Lesions in patients whom the model has not fitted, and how many of them it found."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    found: NonNegativeInt = 0
    total: NonNegativeInt = 0


class ModelLimitation(BaseModel):
    """Why a model may not say `low-risk`."""

    model_config = ConfigDict(frozen=True)

    cause: Literal["unlearnt", "unchecked", "missed"]
    classes: tuple[str, ...]
    lesions: LesionCount = LesionCount()


@dataclass(frozen=True)
class ModelQualification:
    classes: Sequence[str]
    """Those that the model has learnt."""
    lesions: Mapping[str, LesionCount]

    def shortfall(self, high_risk: Sequence[str]) -> ModelLimitation | None:
        """None if it is fit for a study that has these high-risk classes."""
        if unlearnt := tuple(name for name in high_risk if name not in self.classes):
            return ModelLimitation(cause="unlearnt", classes=unlearnt)
        counts = {name: self.lesions.get(name, LesionCount()) for name in high_risk}
        whole = LesionCount(
            found=sum(count.found for count in counts.values()),
            total=sum(count.total for count in counts.values()),
        )
        if whole.total < FEWEST_LESIONS:
            return ModelLimitation(cause="unchecked", classes=tuple(high_risk))
        if unchecked := tuple(name for name, count in counts.items() if not count.total):
            return ModelLimitation(cause="unchecked", classes=unchecked)
        if whole.found < _LOWEST_SENSITIVITY * whole.total:
            return ModelLimitation(cause="missed", classes=tuple(high_risk), lesions=whole)
        # A common class must not hide a rare one that the model cannot see.
        for name, count in counts.items():
            if 2 * count.found <= count.total:
                return ModelLimitation(cause="missed", classes=(name,), lesions=count)
        return None


def least_found(
    labels: Mapping[str, int], accuracy: float | None, high_risk: Sequence[str]
) -> dict[str, LesionCount]:
    """For a card that has only an accuracy, each error counts as a missed lesion.

    If that leaves too few, the model is unchecked: it is not known to have missed any.
    """
    totals = {name: labels[name] for name in high_risk if labels.get(name)}
    if accuracy is None or not totals:
        return {}
    share = 1 - (1 - accuracy) * sum(labels.values()) / sum(totals.values())
    if share < _LOWEST_SENSITIVITY:
        return {}
    return {name: LesionCount(found=math.ceil(share * n), total=n) for name, n in totals.items()}
