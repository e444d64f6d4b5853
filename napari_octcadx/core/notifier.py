"""Messages and progress for the user. They outlive the study that they are about."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from threading import current_thread, main_thread

from qtpy.QtCore import QObject, Qt, Signal

from octcadx.errors import StudyDamagedError, describe_error
from octcadx.language import tr
from octcadx.progress import ProgressUpdate


class Notifier(QObject):
    """Keeps each message until the user dismisses it. Any thread may send one."""

    changed = Signal()
    progressed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.damaged_file: Path | None = None
        """The study file that a restore would rebuild, if a message says that it is damaged."""
        self.closed = False
        """Whether the panel has gone. Jobs still finish, but nothing is delivered."""
        self._counts: dict[str, int] = {}
        self._dispatcher = _dispatcher()

    @property
    def text(self) -> str:
        """The newest first. Repeats are counted, or a second lost label would go unnoticed."""
        return "\n".join(
            tr("({count} times) {message}", count=count, message=message) if count > 1 else message
            for message, count in reversed(self._counts.items())
        )

    def tell(self, *lines: str, error: BaseException | None = None) -> None:
        if lines:
            self._call(partial(self._add, "\n".join(lines), error))

    def report(self, error: BaseException, template: str | None = None) -> None:
        """Tell of an error, as the `{reason}` of the template if there is one."""
        reason = describe_error(error)
        self.tell(tr(template, reason=reason) if template else reason, error=error)

    def progress(self, update: ProgressUpdate) -> None:
        self._call(lambda: self.progressed.emit(update))

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Call it from the GUI thread's event loop."""
        self._dispatcher.posted.emit(lambda: self._call(callback))

    def dismiss(self) -> None:
        self._counts, self.damaged_file = {}, None
        self.changed.emit()

    def _call(self, callback: Callable[[], object]) -> None:
        if current_thread() is not main_thread():
            self.call_soon(callback)
        elif not self.closed:
            callback()

    def _add(self, message: str, error: BaseException | None) -> None:
        self._counts[message] = self._counts.pop(message, 0) + 1
        if isinstance(error, StudyDamagedError):
            self.damaged_file = error.file
        self.changed.emit()


class _Dispatcher(QObject):
    posted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def _call(self, callback: Callable[[], object]) -> None:
        callback()


@cache
def _dispatcher() -> _Dispatcher:
    """It is never deleted, since a thread that signals a deleted object crashes the process."""
    return _Dispatcher()
