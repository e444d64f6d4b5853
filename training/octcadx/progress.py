"""How long jobs tell a progress bar, a window or a script where they are."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from octcadx.language import later, tr


class Step(NamedTuple):
    stage: str
    done: int
    total: int
    loss: float | None = None
    validation_loss: float | None = None
    seconds_left: float | None = None

    @property
    def in_words(self) -> str:
        return tr("{stage}: {done} of {total}", stage=self.stage, done=self.done, total=self.total)


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """The default listener."""


def tracked[T](items: Collection[T], stage: str, progress: Progress) -> Iterator[T]:
    for done, item in enumerate(items):
        progress(Step(stage, done, len(items)))
        yield item
    progress(Step(stage, len(items), len(items)))


def duration(seconds: float) -> str:
    """As a person would say it: '40 seconds', '3 hours'."""
    for words, length in (
        (later("{count:,} days"), 86_400),
        (later("{count:,} hours"), 3_600),
        (later("{count:,} minutes"), 60),
    ):
        if seconds >= 1.5 * length:
            return tr(words, count=round(seconds / length))
    return tr("{count} seconds", count=max(round(seconds), 2))
