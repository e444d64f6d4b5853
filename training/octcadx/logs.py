"""Keeps patients' names out of logs. A scan's file name, and so any message, may contain one."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_silenced = ContextVar("silenced", default=False)


def anonymous_traceback(error: BaseException | None) -> str:
    """Format the traceback of an error and its causes, with their classes but no messages."""
    if error is None:
        return ""
    frames = "".join(traceback.format_tb(error.__traceback__))
    causes = anonymous_traceback(error.__cause__ or error.__context__)
    return f"{causes}{frames}{type(error).__name__}\n"


def use_anonymous_tracebacks() -> None:
    """Hide the messages of uncaught errors in a worker, whose standard error is a log file."""
    sys.excepthook = lambda _, error, __: sys.stderr.write(anonymous_traceback(error))


def silence_logs(logger: str) -> None:
    """Silence a library that logs file names, but only within `logs_silenced`."""
    logging.getLogger(logger).addFilter(lambda _: not _silenced.get())


@contextmanager
def logs_silenced() -> Iterator[None]:
    token = _silenced.set(True)
    try:
        yield
    finally:
        _silenced.reset(token)
