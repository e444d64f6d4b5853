"""Progress reports from long jobs to a progress bar, the window or a script."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from octcadx.language import tr, tr_noop


class ProgressUpdate(NamedTuple):
    """How many of a stage's steps are done. Only training reports the optional fields."""

    stage: str
    done: int
    total: int
    loss: float | None = None
    validation_loss: float | None = None
    seconds_left: float | None = None

    @property
    def description(self) -> str:
        return tr("{stage}: {done} of {total}", stage=self.stage, done=self.done, total=self.total)


ProgressCallback = Callable[[ProgressUpdate], None]


def no_progress(update: ProgressUpdate) -> None:
    """Ignore an update. This is the default `ProgressCallback`."""


def track_progress[T](items: Collection[T], stage: str, progress: ProgressCallback) -> Iterator[T]:
    for done, item in enumerate(items):
        progress(ProgressUpdate(stage, done, len(items)))
        yield item
    progress(ProgressUpdate(stage, len(items), len(items)))


def format_duration(seconds: float) -> str:
    """Round a duration to one unit, such as '40 seconds' or '3 hours'."""
    for message, length in (
        (tr_noop("{count:,} days"), 86_400),
        (tr_noop("{count:,} hours"), 3_600),
        (tr_noop("{count:,} minutes"), 60),
    ):
        if seconds >= 1.5 * length:
            return tr(message, count=round(seconds / length))
    return tr("{count} seconds", count=max(round(seconds), 2))
