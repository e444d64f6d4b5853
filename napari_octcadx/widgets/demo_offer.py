"""For a newcomer with no study: one press to the demo."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.session import Session
from napari_octcadx.widgets.parts import button, column, text
from octcadx.files import demo_folder
from octcadx.jobs.client import DemoWorker
from octcadx.language import tr
from octcadx.progress import ProgressUpdate


class DemoOffer(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.folder = demo_folder()
        self.worker: DemoWorker | None = None
        self._session, self._lane = session, SerialExecutor(self, self._fail)
        self.start = button(tr("Try the demo"), tr("A study of synthetic scans"), self._start)
        about = tr(
            "It simulates scans and trains a model on them. "
            "The first time, that takes a minute or two, downloads 47 MB and writes 600 MB."
        )
        column(self, self.start, text(about), margin=6)
        session.study_changed.connect(self._follow)

    def stop(self) -> None:
        if self.worker:
            self.worker.close()
            self._session.report(ProgressUpdate("", 1, 1))
        self.worker = None
        self.start.setEnabled(True)

    def _start(self) -> None:
        self.worker = DemoWorker(self.folder)
        self.start.setEnabled(False)
        self._session.report(ProgressUpdate(tr("Simulating"), 0, 2))
        self._lane.run(partial(self.worker.prepare, self._session.report), self._open)

    def _open(self, scan: Path) -> None:
        if self.worker:
            self._session.open(self.folder, scan)
        self.stop()

    def _fail(self, message: str) -> None:
        if self.worker:
            self._session.told.emit(message)
        self.stop()

    def _follow(self) -> None:
        self.stop()
        self.setVisible(self._session.study is None)
