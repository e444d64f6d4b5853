"""Updates the second disk from a thread, so that a slow or absent disk delays no action."""

import atexit
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path

from octcadx.errors import UserError, describe_error
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, ProgressUpdate, no_progress
from octcadx.study.recovery import backups, second_disk
from octcadx.study.recovery.alarms import set_alarm

_TIMEOUT_SECONDS = 10
_FAILED = tr_noop("New work is not backed up on the second disk. {cause}")
_NOT_RESPONDING = tr_noop("The second disk is not responding, so new work is not backed up there.")


class _Updater(threading.Thread):
    """The thread that updates one study's second disk whenever it is woken."""

    def __init__(self, file: Path) -> None:
        super().__init__(daemon=True)  # a share that hangs must not keep the process alive
        self._file, self._condition = file, threading.Condition()
        self._requested = self._busy = False
        self._last_progress = time.monotonic()

    def wake(self) -> None:
        with self._condition:
            self._requested = True
            self._condition.notify_all()

    def wait(self) -> None:
        with self._condition:
            while (self._requested or self._busy) and self.check_alive():
                self._condition.wait(0.5)

    def check_alive(self) -> bool:
        if stuck := self._busy and time.monotonic() - self._last_progress > _TIMEOUT_SECONDS:
            set_alarm(self._file, "second disk", tr(_NOT_RESPONDING))
        return self.is_alive() and not stuck

    def run(self) -> None:
        while True:
            with self._condition:
                self._busy = False
                self._condition.notify_all()
                self._condition.wait_for(lambda: self._requested)
                self._last_progress, self._requested, self._busy = time.monotonic(), False, True
            with suppress(sqlite3.Error):  # the next action reports a busy or damaged study
                update(self._file, progress=self._on_progress)

    def _on_progress(self, _: ProgressUpdate) -> None:
        self._last_progress = time.monotonic()


_updaters: dict[Path, _Updater] = {}
_lock = threading.Lock()


def update(file: Path, thorough: bool = False, progress: ProgressCallback = no_progress) -> None:
    """Update the second disk in the caller's thread. A failure sets the study's alarm."""
    message = None
    try:
        if mirror := second_disk.mirror_of(file):
            second_disk.update(file, mirror, thorough, progress)
    except UserError as error:
        message = str(error)
    except OSError as error:
        message = tr(_FAILED, cause=describe_error(error))
    set_alarm(file, "second disk", message)


def wake(file: Path) -> None:
    """Start updating the second disk in the background, if the study has one."""
    if not second_disk.is_chosen(file):
        return
    with _lock:
        if file not in _updaters or not _updaters[file].is_alive():
            _updaters[file] = _Updater(file)
            with suppress(RuntimeError):  # Python is exiting; the next process catches up
                _updaters[file].start()
    _updaters[file].wake()
    _updaters[file].check_alive()


@atexit.register
def finish() -> None:
    """Wait until every second disk is up to date, or has stopped responding."""
    backups.back_up_changed()
    for file, updater in list(_updaters.items()):
        if file.exists():
            updater.wake()
            updater.wait()
