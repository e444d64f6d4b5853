"""The model's result for the volume on show. It follows the session by itself."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal

from napari_octcadx.background import Lane
from napari_octcadx.loading import Cell, Shown
from napari_octcadx.session import Session
from octcadx.diagnosis.finding import Finding, quality_finding
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.vote import Vote
from octcadx.jobs.workers import ScoringWorker
from octcadx.study.models import Model


class Result(QObject):
    changed = Signal()
    cam_changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.prediction: Prediction | None = None
        self.risk: NDArray[np.float64] | None = None
        self.vote: Vote | None = None
        self.finding: Finding | None = None
        """Until there is a prediction, of the scan's quality alone."""
        self.unvouched: set[Cell] = set()
        self.fault: str | None = None
        self.cam_class: str | None = None
        """None for the risk."""
        self.worker: ScoringWorker | None = None
        self._session = session
        self._asked: tuple[Shown, Model] | None = None
        self._lane = Lane(self, session.told.emit)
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
        asked = (shown, model) if shown and model else None
        if asked and asked == self._asked:
            return
        self._asked = asked
        self._take(asked, shown.stored.get(model.id) if shown and model else None)
        if shown and model and worker and not self.prediction:

            def predict() -> Prediction | None:
                wanted = self._asked is asked
                return worker.predict(model, shown.path, shown.volume.digest) if wanted else None

            self._lane.run(predict, partial(self._take, asked), partial(self._take, asked, None))

    def _take(self, asked: object, prediction: Prediction | None, fault: str | None = None) -> None:
        if asked is not self._asked:
            return
        session = self._session
        self.prediction, self.fault = prediction, fault
        self.risk = prediction.share(session.settings.risk_indices) if prediction else None
        self.vote = session.settings.vote(prediction, session.rule) if prediction else None
        self.finding, self.unvouched = None, set()
        if session.shown and prediction and self.vote:
            self.finding = session.settings.finding(prediction, session.shown.grid, session.rule)
            self.unvouched = {(f, p) for f, p in np.argwhere(prediction.unvouched(self.vote))}
        elif session.shown:
            self.finding = quality_finding(session.shown.grid)
        self.changed.emit()
