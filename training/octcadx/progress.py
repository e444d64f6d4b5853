"""How long jobs tell a progress bar, a window or a script where they are."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Step(NamedTuple):
    stage: str
    done: int
    total: int
    loss: float | None = None
    validation_loss: float | None = None
    seconds_left: float | None = None


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """The default listener."""


def tracked(items: Collection[T], stage: str, progress: Progress) -> Iterator[T]:
    for done, item in enumerate(items):
        progress(Step(stage, done, len(items)))
        yield item
    progress(Step(stage, len(items), len(items)))


def duration(seconds: float) -> str:
    """As a person would say it: '40 seconds', '3 hours'."""
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{round(seconds / length):,} {unit}"
    return f"{max(round(seconds), 2)} seconds"
