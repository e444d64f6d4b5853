"""Keeping patients' names out of logs. A scan's file name, and so any message, may hold one."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_hushed = ContextVar("hushed", default=False)


def anonymous_traceback(error: BaseException | None) -> str:
    """Where it and its causes were raised, and their kinds, but not their messages."""
    if error is None:
        return ""
    places = "".join(traceback.format_tb(error.__traceback__))
    earlier = anonymous_traceback(error.__cause__ or error.__context__)
    return f"{earlier}{places}{type(error).__name__}\n"


def log_no_messages() -> None:
    """For a worker, whose standard error is a log. What its user must know is in the study."""
    sys.excepthook = lambda _, error, __: sys.stderr.write(anonymous_traceback(error))


def silence_logs(logger: str) -> None:
    """Silence a library that logs file names, but only within `logs_silenced`."""
    logging.getLogger(logger).addFilter(lambda _: not _hushed.get())


@contextmanager
def logs_silenced() -> Iterator[None]:
    token = _hushed.set(True)
    try:
        yield
    finally:
        _hushed.reset(token)
