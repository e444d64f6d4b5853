"""Work off the GUI thread, with its outcome delivered back on it."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Qt, QTimer, Signal

from octcadx.errors import MENDABLE, describe_error
from octcadx.logs import anonymous_traceback


class SerialExecutor(QObject):
    """Runs its jobs one by one, in order. Python finishes them before it exits."""

    _done = Signal(object)

    def __init__(self, parent: QObject, on_fault: Callable[[str], None]) -> None:
        super().__init__(parent)
        self.pending = 0
        self._on_fault = on_fault
        self._thread = ThreadPoolExecutor(1)
        self._done.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def run[T](
        self,
        work: Callable[[], T],
        then: Callable[[T], object],
        on_fault: Callable[[str], None] | None = None,
    ) -> None:
        def job() -> None:
            try:
                outcome: Callable[[], Any] = partial(then, work())
            except Exception as error:
                if not isinstance(error, MENDABLE):
                    logging.getLogger(__name__).error(
                        "A job failed:\n%s", anonymous_traceback(error)
                    )
                outcome = partial(on_fault or self._on_fault, describe_error(error))
            with suppress(RuntimeError):  # the panel has been closed
                self._done.emit(outcome)

        self.pending += 1
        self._thread.submit(job)

    def _deliver(self, outcome: Callable[[], Any]) -> None:
        try:
            outcome()
        finally:
            self.pending -= 1


def one_shot(parent: QObject, action: Callable[[], None]) -> QTimer:
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.timeout.connect(action)
    return timer
