"""The viewer's layers, kept in step with the session; and clicks and frame steps sent back."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtCore import QObject, QTimer
from qtpy.QtWidgets import QOpenGLWidget, QWidget

from napari_octcadx.core.executor import SerialExecutor, one_shot
from napari_octcadx.core.loading import LoadedScan
from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.session import Session
from napari_octcadx.reader import STAND_IN
from napari_octcadx.viewer import layer_data
from napari_octcadx.viewer.volume_layers import VolumeLayers
from octcadx.language import tr

OURS = "octcadx"
"""In the metadata of the Labels layers that the plugin makes."""
_CLICK_PIXELS = 4
_REST_BEFORE_TEXTURE_MS = 600


class ViewerController(QObject):
    def __init__(self, viewer: Any, session: Session, result: PredictionController) -> None:
        super().__init__(session)
        self._viewer, self._session, self._result = viewer, session, result
        self._layers: VolumeLayers | None = None
        self._drawn: LoadedScan | None = None
        self._outlined = 0
        self._cam_asked = object()
        self._rebuilding = False
        self._textures, self._cams = (
            SerialExecutor(self, session.told.emit),
            SerialExecutor(self, session.told.emit),
        )
        self._texture_soon = one_shot(self, self._draw_texture)
        session.shown_changed.connect(self._draw_volume)
        session.selection.changed.connect(self._draw_cell)
        # By timers, which fire once the next patch has been painted.
        labels_soon, cam_soon = one_shot(self, self._draw_labels), one_shot(self, self._draw_cam)
        session.labels_changed.connect(lambda: labels_soon.start(1))
        for signal in (result.changed, result.cam_changed):
            signal.connect(self._clear_cam)
            signal.connect(lambda: cam_soon.start(1))
        viewer.dims.events.point.connect(self._follow_frame)
        viewer.layers.events.removing.connect(self._make_canvas_current)
        viewer.layers.events.removed.connect(self._follow_removal)
        viewer.layers.events.inserted.connect(self._follow_insertion)
        viewer.mouse_drag_callbacks.append(self._follow_click)

    def close(self) -> None:
        self._viewer.dims.events.point.disconnect(self._follow_frame)
        self._viewer.layers.events.removing.disconnect(self._make_canvas_current)
        self._viewer.layers.events.removed.disconnect(self._follow_removal)
        self._viewer.layers.events.inserted.disconnect(self._follow_insertion)
        if self._follow_click in self._viewer.mouse_drag_callbacks:
            self._viewer.mouse_drag_callbacks.remove(self._follow_click)

    def _draw_volume(self) -> None:
        viewer, shown = self._viewer, self._session.shown
        self._rebuilding, self._drawn = True, shown
        try:
            for layer in [x for x in viewer.layers if STAND_IN in x.metadata]:
                viewer.layers.remove(layer)
            # Layers are reused where they can be: it is quicker, and keeps her zoom.
            if not (shown and self._layers and self._layers.can_show(shown)):
                self._rebuild(shown)
            if shown and self._layers:
                frame, self._outlined = self._session.cell
                self._layers.take_volume(shown, self._outlined)
                self._layers.draw(frame)
                viewer.canvas.overlays.text.text = tr("Synthetic") * shown.volume.synthetic
                hidden = not self._layers.by_name["LBP"].visible
                self._texture_soon.start(_REST_BEFORE_TEXTURE_MS * hidden)
        finally:
            self._rebuilding = False

    def _rebuild(self, shown: LoadedScan | None) -> None:
        overlays, old = self._viewer.canvas.overlays, self._layers
        if old:
            old.remove()
        overlays.text.visible = shown is not None
        overlays.scale_bar.visible = bool(shown and shown.volume.pixel_size)
        self._layers = VolumeLayers(self._viewer, shown) if shown else None
        if old and self._layers:
            for name, layer in self._layers.by_name.items():
                layer.visible = old.by_name[name].visible

    def _draw_texture(self) -> None:
        if shown := self._session.shown:
            texture = partial(layer_data.texture, shown.volume.frames)
            self._fill("LBP", self._textures, texture, lambda: shown is self._session.shown)

    def _clear_cam(self) -> None:
        self._cam_asked = object()
        # A new volume's is cleared as that is drawn, and a new result's is drawn over the old.
        if self._layers and self._session.shown is self._drawn and not self._result.prediction:
            cam = self._layers.by_name["CAM"].data
            if cam.any():
                self._layers.fill("CAM", np.zeros_like(cam))
                self._layers.draw()

    def _draw_cam(self) -> None:
        shown, prediction, asked = self._session.shown, self._result.prediction, self._cam_asked
        if shown and prediction:
            _, rows, columns = shown.volume.frames.shape
            shape, classes = layer_data.cam_shape(rows, columns), self._result.cam_classes
            activation = partial(prediction.activation, classes, shown.grid, shape, rows)
            self._fill("CAM", self._cams, activation, lambda: asked is self._cam_asked)

    def _fill(
        self,
        name: str,
        lane: SerialExecutor,
        make: Callable[[], np.ndarray],
        wanted: Callable[[], bool],
    ) -> None:
        def take(data: np.ndarray | None) -> None:
            if data is not None and self._layers and wanted():
                self._layers.fill(name, data)
                self._layers.draw()

        lane.run(lambda: make() if wanted() else None, take)

    def _draw_cell(self) -> None:
        """The layers hold every frame, so that a frame step leaves them alone."""
        if (shown := self._session.shown) and self._layers:
            frame, patch = self._session.cell
            if patch != self._outlined:
                self._layers.fill("Patch grid", layer_data.grid_lines(shown.grid, patch))
                self._outlined = patch
            self._layers.draw(frame)

    def _draw_labels(self) -> None:
        session = self._session
        if session.shown and self._layers:
            answers = {cell: label.answer for cell, label in session.labels.items()}
            self._layers.show_labels(session.shown, answers, session.settings)

    def _follow_frame(self) -> None:
        if self._session.shown and not self._rebuilding and self._viewer.dims.ndim >= 3:
            frame, (was, patch) = round(self._viewer.dims.point[-3]), self._session.cell
            if frame != was:
                self._session.selection.select(frame, patch)

    def _follow_insertion(self, event: Any) -> None:
        layer = event.value
        foreign = not self._rebuilding and STAND_IN not in layer.metadata
        if self._session.shown and foreign and isinstance(layer, Image):
            self._session.told.emit(
                tr("The verdict and labels are the OCT layer's, not {name}'s.", name=layer.name)
            )
        elif self._session.shown and isinstance(layer, Labels) and OURS not in layer.metadata:
            self._session.told.emit(
                tr("{name} is not stored. Paint masks in the Paint tab.", name=layer.name)
            )

    def _make_canvas_current(self) -> None:
        """napari frees a layer in whichever OpenGL context is current, as after a dialog closes."""
        panel = self._session.parent()
        if isinstance(panel, QWidget) and (canvas := panel.window().findChild(QOpenGLWidget)):
            canvas.makeCurrent()

    def _follow_removal(self, event: Any) -> None:
        # Not `is`: napari hands plugins proxies of its layers.
        if not self._rebuilding and self._layers and self._layers.by_name["OCT"] == event.value:
            # Later, since napari may be in the middle of removing the others too.
            QTimer.singleShot(0, self, self._session.close_scan)

    def _follow_click(self, viewer: Any, event: Any) -> Iterator[None]:
        pressed = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        shown = self._session.shown
        if shown and self._layers and np.abs(event.pos - pressed).max() <= _CLICK_PIXELS:
            column = self._layers.by_name["OCT"].world_to_data(event.position)[-1]
            self._session.selection.select(self._session.cell[0], shown.grid.nearest_patch(column))
