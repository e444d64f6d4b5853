"""The active segmenter's regions for the volume on show. They never share people's layer."""

from functools import partial
from typing import Any

from qtpy.QtCore import QObject

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.loading import LoadedScan
from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.session import Session
from napari_octcadx.viewer.viewer_controller import OURS
from napari_octcadx.viewer.volume_layers import placement
from octcadx.language import tr
from octcadx.study.masks import Mask
from octcadx.study.models import Model

_OUTLINE_PIXELS = 4


class SegmentationLayer(QObject):
    def __init__(self, viewer: Any, session: Session, result: PredictionController) -> None:
        super().__init__(session)
        self._viewer, self._session, self._result = viewer, session, result
        self._layer: Any = None
        self._visible = True
        self._asked: tuple[LoadedScan, Model] | None = None
        self._lane = SerialExecutor(self, session.told.emit)
        session.shown_changed.connect(self._follow)
        session.contents_changed.connect(self._follow)
        session.blind_changed.connect(self._follow)

    def _follow(self) -> None:
        shown, worker = self._session.shown, self._result.worker
        model = None if self._session.blind else self._session.contents.active_as("segmentation")
        asked = (shown, model) if shown and model else None
        if asked == self._asked:
            return
        self._asked = asked
        if self._layer is not None and self._layer in self._viewer.layers:
            self._visible = self._layer.visible
            self._viewer.layers.remove(self._layer)
        if shown and model and worker:

            def segment() -> Mask | None:
                if self._asked is not asked:
                    return None
                return worker.segment(model, shown.path, shown.volume.digest).regions

            def fail(message: str) -> None:
                if self._asked is asked:
                    self._session.told.emit(tr("Not segmented. {message}", message=message))

            self._lane.run(segment, partial(self._add, asked, shown), fail)

    def _add(self, asked: object, shown: LoadedScan, regions: Mask | None) -> None:
        if asked is self._asked:
            layers = self._viewer.layers
            active = layers.selection.active
            self._layer = self._viewer.add_labels(
                regions,
                name="Segmentation",
                metadata={OURS: True},
                visible=self._visible,
                opacity=1,
                **placement(shown),
            )
            self._layer.contour, self._layer.editable = _OUTLINE_PIXELS, False
            layers.selection.active = active  # she may be painting
