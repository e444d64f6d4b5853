"""The model's result for the volume on show. It follows the session by itself."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.loading import GridCell, LoadedScan
from napari_octcadx.core.session import Session
from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.verdict import VerdictPolicy, if_whole, quality_finding
from octcadx.diagnosis.vote import CrossVote
from octcadx.jobs.client import ScoringWorker
from octcadx.study.models import Model


class PredictionController(QObject):
    changed = Signal()
    cam_changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.prediction: Prediction | None = None
        self.risk: NDArray[np.float64] | None = None
        self.vote: CrossVote | None = None
        self.finding: VolumeFinding | None = None
        """Until there is a prediction, of the scan's quality alone."""
        self.unvouched: set[GridCell] = set()
        self.fault: str | None = None
        self.cam_class: str | None = None
        """None for the risk."""
        self.worker: ScoringWorker | None = None
        self._session = session
        self._asked: tuple[LoadedScan, Model, VerdictPolicy | None] | None = None
        self._lane = SerialExecutor(self, session.told.emit)
        session.study_changed.connect(self._change_worker)
        session.shown_changed.connect(self._follow)
        session.contents_changed.connect(self._follow)
        session.blind_changed.connect(self._follow)
        session.clinical_changed.connect(self._follow)
        session.examined_changed.connect(self._follow)

    @property
    def cam_classes(self) -> list[int]:
        settings = self._session.settings
        return [settings.classes.index(self.cam_class)] if self.cam_class else settings.risk_indices

    def choose_cam(self, name: str | None) -> None:
        self.cam_class = name
        self.cam_changed.emit()

    def retry(self) -> None:
        self._asked = None
        self._follow()
        self._session.refresh()  # its card may have been mended

    def close(self) -> None:
        self._asked = None
        if self.worker:
            self.worker.close()

    def _change_worker(self) -> None:
        self.close()
        self.cam_class = None
        self.worker = ScoringWorker(self._session.study) if self._session.study else None

    def _follow(self) -> None:
        shown, model, worker = self._session.shown, self._session.model, self.worker
        model = None if self._session.blind else model
        asked = (shown, model, self._session.judge) if shown and model else None
        if asked and asked == self._asked:
            return
        self._asked = asked
        if model and asked and self._session.judge is None:  # with no card there is no verdict
            self._take(asked, None, self._session.contents.faults.get(model.name))
            return
        self._take(asked, shown.stored.get(model.id) if shown and model else None)
        if shown and model and worker and not self.prediction:

            def predict() -> Prediction | None:
                wanted = self._asked is asked
                return worker.predict(model, shown.path, shown.volume.digest) if wanted else None

            self._lane.run(predict, partial(self._take, asked), partial(self._take, asked, None))

    def _take(self, asked: object, prediction: Prediction | None, fault: str | None = None) -> None:
        if asked is not self._asked:
            return
        shown, judge = self._session.shown, self._session.judge
        self.prediction, self.fault = prediction, fault
        self.risk, self.vote, self.finding, self.unvouched = None, None, None, set()
        if shown:
            found = quality_finding(shown.grid)
            if prediction and judge:
                self.risk, self.vote = judge.risk(prediction), judge.vote(prediction)
                found = judge.finding(prediction, shown.grid.commonest_flaw)
                self.unvouched = {(f, p) for f, p in np.argwhere(prediction.unvouched(self.vote))}
            self.finding = if_whole(found, len(shown.volume.frames), shown.frames_expected)
        self.changed.emit()
