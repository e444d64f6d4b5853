"""Keeping patients' names out of logs. A scan's file name, and so any message, may hold one."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_hushed = ContextVar("hushed", default=False)


def trace_of(error: BaseException | None) -> str:
    """Where it and its causes were raised, and their kinds, but not their messages."""
    if error is None:
        return ""
    places = "".join(traceback.format_tb(error.__traceback__))
    return f"{trace_of(error.__cause__ or error.__context__)}{places}{type(error).__name__}\n"


def log_no_messages() -> None:
    """For a worker, whose standard error is a log. What its user must know is in the study."""
    sys.excepthook = lambda _, error, __: sys.stderr.write(trace_of(error))


def hush(logger: str) -> None:
    """A library that logs files' names says nothing within `hushed`. Others still hear it."""
    logging.getLogger(logger).addFilter(lambda _: not _hushed.get())


@contextmanager
def hushed() -> Iterator[None]:
    token = _hushed.set(True)
    try:
        yield
    finally:
        _hushed.reset(token)
