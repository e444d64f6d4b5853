"""How long jobs tell a progress bar, a window or a script where they are."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from octcadx.language import tr, tr_noop


class ProgressUpdate(NamedTuple):
    stage: str
    done: int
    total: int
    loss: float | None = None
    validation_loss: float | None = None
    seconds_left: float | None = None

    @property
    def in_words(self) -> str:
        return tr("{stage}: {done} of {total}", stage=self.stage, done=self.done, total=self.total)


ProgressCallback = Callable[[ProgressUpdate], None]


def no_progress(step: ProgressUpdate) -> None:
    """The default listener."""


def track_progress[T](items: Collection[T], stage: str, progress: ProgressCallback) -> Iterator[T]:
    for done, item in enumerate(items):
        progress(ProgressUpdate(stage, done, len(items)))
        yield item
    progress(ProgressUpdate(stage, len(items), len(items)))


def format_duration(seconds: float) -> str:
    """As a person would say it: '40 seconds', '3 hours'."""
    for words, length in (
        (tr_noop("{count:,} days"), 86_400),
        (tr_noop("{count:,} hours"), 3_600),
        (tr_noop("{count:,} minutes"), 60),
    ):
        if seconds >= 1.5 * length:
            return tr(words, count=round(seconds / length))
    return tr("{count} seconds", count=max(round(seconds), 2))
