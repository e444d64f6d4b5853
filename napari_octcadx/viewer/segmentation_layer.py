"""The layer for a model's segmentation, which is never mixed with people's masks."""

from functools import partial
from typing import Any

from qtpy.QtCore import QObject

from napari_octcadx.core.jobs import LatestRequest
from napari_octcadx.core.loading import LoadedScan
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.viewer.volume_layers import PLUGIN_LAYER, placement
from octcadx.diagnosis.segmentation import Segmentation
from octcadx.language import tr_noop

_OUTLINE_PIXELS = 4
_FAILED = tr_noop("This scan could not be segmented. {reason}")


class SegmentationLayer(QObject):
    """Outlines the regions that the active segmentation model finds in the current scan."""

    def __init__(self, viewer: Any, context: StudyContext) -> None:
        super().__init__(context)
        self._viewer, self._context, view = viewer, context, context.view
        self._layer: Any = None
        self._visible = True
        self._inputs: object = None
        self._request = LatestRequest(context.jobs.pool)
        for signal in (view.scan_changed, view.blind_changed, context.snapshot_changed):
            signal.connect(self._update)

    def _update(self) -> None:
        context, loaded = self._context, self._context.view.loaded
        model = None if context.view.blind else context.snapshot.active_model("segmentation")
        if self._inputs == (inputs := (loaded, model)):
            return
        self._inputs = inputs
        self._request.cancel()
        if self._layer is not None and self._layer in self._viewer.layers:
            self._visible = self._layer.visible
            self._viewer.layers.remove(self._layer)
        if loaded and model:
            self._request.request(
                partial(context.scorer.segment, model, loaded.path, loaded.volume.digest),
                partial(self._add_layer, loaded),
                partial(context.notifier.report, template=_FAILED),
            )

    def _add_layer(self, loaded: LoadedScan, segmentation: Segmentation) -> None:
        layers = self._viewer.layers
        active = layers.selection.active
        self._layer = self._viewer.add_labels(
            segmentation.regions,
            name="Segmentation",
            metadata={PLUGIN_LAYER: True},
            visible=self._visible,
            opacity=1,
            **placement(loaded),
        )
        self._layer.contour, self._layer.editable = _OUTLINE_PIXELS, False
        layers.selection.active = active  # the user may be painting
