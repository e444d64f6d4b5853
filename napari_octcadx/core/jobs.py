"""Background work, whose results are delivered on the GUI thread."""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from qtpy.QtCore import QObject, QTimer

from napari_octcadx.core.notifier import Notifier
from octcadx.errors import EXPECTED_ERRORS
from octcadx.logs import anonymous_traceback

ErrorHandler = Callable[[BaseException], object]
# Threads start on demand. There is room for every job that may be waiting for a worker process.
_POOL_THREADS = 32


def ignore(*_: object) -> None:
    """A callback that does nothing."""


class Jobs:
    """The executors of one open study. Closing it stops the workers and drops pending results."""

    def __init__(self, notifier: Notifier, previous: Jobs | None = None) -> None:
        self.notifier, self.closed = notifier, False
        self.cleanup = ExitStack()
        """Callbacks that stop worker processes and threads."""
        self.edits = Executor(self)
        """Quick writes, and the reads that must see them. A label never waits for a file."""
        self.imports = Executor(self)
        self.backups = Executor(self)
        self.tuning = Executor(self)
        self.exports = Executor(self)
        """Exports, and the reports of evaluations."""
        self.reports = Executor(self)
        """Exams' reports. A patient never waits for an export."""
        self.live_model = Executor(self)
        self.runs = Executor(self)
        self.pool = Executor(self, _POOL_THREADS)
        """Everything whose order does not matter."""
        if previous:  # it may be the same study, with labels still to be written
            self.edits.run(previous.edits.wait)

    def close(self) -> None:
        self.closed = True
        self.cleanup.close()


class Executor:
    """Runs jobs off the GUI thread. With one thread, jobs and their results keep their order.

    A job always runs, even if its study is closed or the window exits first.
    """

    def __init__(self, jobs: Jobs, threads: int = 1) -> None:
        self.jobs, self.pending = jobs, 0
        self._new_threads = partial(ThreadPoolExecutor, threads)
        self._threads = self._new_threads()
        self._last_job: list[Future[Any]] = []
        jobs.cleanup.callback(self._release_threads)

    def run[T](
        self,
        work: Callable[[], T],
        then: Callable[[T], object] = ignore,
        on_error: ErrorHandler | None = None,
        error_message: str | None = None,
    ) -> None:
        """Run `work`, then call `then` or `on_error` unless the study has been closed.

        The user is told of an error that `on_error` does not get. With `error_message`, a
        template with a `{reason}` field, the user is told in any case.
        """

        def deliver(future: Future[T]) -> None:
            error, is_open = future.exception(), not self.jobs.closed
            if error and (error_message or not (on_error and is_open)):
                self.jobs.notifier.report(error, error_message)
            if is_open and error:
                (on_error or ignore)(error)
            elif is_open:
                then(future.result())

        self.submit(work, deliver)

    def submit[T](self, work: Callable[[], T], deliver: Callable[[Future[T]], None]) -> None:
        def finish(future: Future[T]) -> None:
            try:
                deliver(future)
            finally:
                self.pending -= 1
                self._release_threads()

        self.pending += 1
        job = self._threads.submit(_log_errors, work)
        job.add_done_callback(lambda _: self.jobs.notifier.call_soon(partial(finish, job)))
        self._last_job = [job]

    def wait(self) -> None:
        """Block until the last job has run."""
        wait(self._last_job)

    def _release_threads(self) -> None:
        if self.jobs.closed and not self.pending:
            self._threads.shutdown(wait=False)
            self._threads, self._last_job = self._new_threads(), []


class _Request(NamedTuple):
    work: Callable[[], Any]
    then: Callable[[Any], object]
    on_error: ErrorHandler


class LatestRequest:
    """A series of reads in which the latest request wins. At most one runs at a time.

    It may skip a request, so it must never be used for a write.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor, self._running = executor, False
        self._current: _Request | None = None
        self._next: _Request | None = None

    @property
    def busy(self) -> bool:
        """Whether a result is still to be delivered."""
        return bool(self._current or self._next)

    def request[T](
        self,
        work: Callable[[], T],
        then: Callable[[T], object],
        on_error: ErrorHandler | None = None,
    ) -> None:
        """Ask for something else: no earlier result or error will be delivered."""
        self.cancel()
        self.refresh(work, then, on_error)

    def refresh[T](
        self,
        work: Callable[[], T],
        then: Callable[[T], object],
        on_error: ErrorHandler | None = None,
    ) -> None:
        """Ask for the same thing again.

        The running request still delivers, or frequent changes would keep any result from showing.
        """
        self._next = _Request(work, then, on_error or self._executor.jobs.notifier.report)
        self._start_next()

    def cancel(self) -> None:
        self._current = self._next = None

    def _start_next(self) -> None:
        if (request := self._next) and not (self._running or self._executor.jobs.closed):
            self._current, self._next, self._running = request, None, True
            self._executor.submit(
                lambda: request.work() if self._current is request else None, self._deliver
            )

    def _deliver(self, future: Future[Any]) -> None:
        request, self._current, self._running = self._current, None, False
        try:
            if request and not self._executor.jobs.closed:
                if error := future.exception():
                    request.on_error(error)
                else:
                    request.then(future.result())
        finally:
            self._start_next()


def one_shot(parent: QObject, action: Callable[[], object], milliseconds: int = 0) -> QTimer:
    """A timer that calls `action` once, that long after it was last started."""
    timer = QTimer(parent, singleShot=True, interval=milliseconds)
    timer.timeout.connect(action)
    return timer


def _log_errors[T](work: Callable[[], T]) -> T:
    try:
        return work()
    except Exception as error:
        if not isinstance(error, (*EXPECTED_ERRORS, CancelledError)):
            logging.getLogger(__name__).error("A job failed:\n%s", anonymous_traceback(error))
        raise
