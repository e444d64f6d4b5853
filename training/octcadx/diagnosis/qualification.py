"""Whether a model has found enough lesions in validation to be trusted when it finds none."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt

MIN_LESIONS = 5
_MIN_SENSITIVITY = 0.8


class LesionCount(BaseModel):
    """The lesions in patients that the model was not trained on, and how many of them it found."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    found: NonNegativeInt = 0
    total: NonNegativeInt = 0


class ModelLimitation(BaseModel):
    """Why a model is not allowed to say `low-risk`."""

    model_config = ConfigDict(frozen=True)

    cause: Literal["unlearnt", "unchecked", "missed"]
    """The model was not trained on the classes, was validated on too few, or missed too many."""
    classes: tuple[str, ...]
    lesions: LesionCount = LesionCount()


@dataclass(frozen=True)
class ModelQualification:
    """The evidence that a model finds lesions."""

    classes: Sequence[str]
    """The classes that the model was trained on."""
    lesions: Mapping[str, LesionCount]

    def limitation(self, high_risk: Sequence[str]) -> ModelLimitation | None:
        """Why the model cannot rule out these high-risk classes, or None if it can."""
        if unlearnt := tuple(name for name in high_risk if name not in self.classes):
            return ModelLimitation(cause="unlearnt", classes=unlearnt)
        counts = {name: self.lesions.get(name, LesionCount()) for name in high_risk}
        overall = LesionCount(
            found=sum(count.found for count in counts.values()),
            total=sum(count.total for count in counts.values()),
        )
        if overall.total < MIN_LESIONS:
            return ModelLimitation(cause="unchecked", classes=tuple(high_risk))
        if unchecked := tuple(name for name, count in counts.items() if not count.total):
            return ModelLimitation(cause="unchecked", classes=unchecked)
        if overall.found < _MIN_SENSITIVITY * overall.total:
            return ModelLimitation(cause="missed", classes=tuple(high_risk), lesions=overall)
        # A common class must not hide a rare one that the model cannot see.
        for name, count in counts.items():
            if 2 * count.found <= count.total:
                return ModelLimitation(cause="missed", classes=(name,), lesions=count)
        return None


def lesions_from_accuracy(
    labels: Mapping[str, int], accuracy: float | None, high_risk: Sequence[str]
) -> dict[str, LesionCount]:
    """Lesion counts for a format-4 card, which has only an accuracy. Each error counts as a miss.

    If that leaves too few found, the model counts as unchecked: no miss is actually known.
    """
    totals = {name: labels[name] for name in high_risk if labels.get(name)}
    if accuracy is None or not totals:
        return {}
    sensitivity = 1 - (1 - accuracy) * sum(labels.values()) / sum(totals.values())
    if sensitivity < _MIN_SENSITIVITY:
        return {}
    return {
        name: LesionCount(found=math.ceil(sensitivity * n), total=n) for name, n in totals.items()
    }
