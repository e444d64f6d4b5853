"""The button that takes a newcomer to the demo."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QWidget

from napari_octcadx.controls.parts import button, column, text
from napari_octcadx.core.jobs import Jobs, LatestRequest
from octcadx.files import demo_folder
from octcadx.jobs.client import DemoWorker
from octcadx.language import tr
from octcadx.progress import ProgressUpdate


class DemoOffer(QWidget):
    """Prepares the demo study in a worker, and opens it. Hiding the widget stops the worker."""

    def __init__(self, jobs: Jobs, open_paths: Callable[[Path, Path], None]) -> None:
        super().__init__()
        self.folder = demo_folder()
        self.worker: DemoWorker | None = None
        self._jobs, self._open_paths, self._request = jobs, open_paths, LatestRequest(jobs.pool)
        self.start = button(tr("Try the demo"), tr("Open a study of synthetic scans"), self._start)
        about = tr(
            "The demo simulates scans and trains a model on them. "
            "The first time, this takes a minute or two, downloads 47 MB and writes 600 MB."
        )
        column(self, self.start, text(about), margin=6)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():  # minimising the window is spontaneous
            self._stop()
        super().hideEvent(event)

    def _start(self) -> None:
        def done(scan: Path) -> None:
            self._stop()
            self._open_paths(self.folder, scan)

        def fail(error: BaseException) -> None:
            self._stop()
            notifier.report(error)

        notifier, self.worker = self._jobs.notifier, DemoWorker(self.folder)
        self._jobs.cleanup.callback(self.worker.close)
        self.start.setEnabled(False)
        notifier.progress(ProgressUpdate(tr("Simulating"), 0, 2))
        self._request.request(partial(self.worker.prepare, notifier.progress), done, fail)

    def _stop(self) -> None:
        self._request.cancel()
        if self.worker:
            self.worker.close()
            self._jobs.notifier.progress(ProgressUpdate("", 1, 1))
        self.worker = None
        self.start.setEnabled(True)
