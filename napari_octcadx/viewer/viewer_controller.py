"""Keeping napari's layers in step with the current scan."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtCore import QObject, QTimer
from qtpy.QtWidgets import QOpenGLWidget, QWidget

from napari_octcadx.core.jobs import LatestRequest, one_shot
from napari_octcadx.core.loading import LoadedScan
from napari_octcadx.core.scan_view import OverlayStyle, ScanViewState
from napari_octcadx.viewer import layer_data
from napari_octcadx.viewer.volume_layers import PLUGIN_LAYER, VolumeLayers
from octcadx.diagnosis.overlay import Overlay
from octcadx.language import tr

PLACEHOLDER = "octcadx_placeholder"
"""A key in the metadata of a layer that the panel's own layers will replace."""
_CLICK_PIXELS = 4
_HIDDEN_TEXTURE_DELAY_MS = 600


class ViewerController(QObject):
    """Draws the view in napari's layers, and turns clicks and frame steps into selections."""

    def __init__(self, page: QWidget, viewer: Any, view: ScanViewState) -> None:
        super().__init__(page)
        self._page, self._viewer, self._view = page, viewer, view
        self._layers: VolumeLayers | None = None
        self._drawn: LoadedScan | None = None
        self._canvas: QOpenGLWidget | None = None
        self._outlined_patch = 0
        self._rebuilding = False
        self._texture, self._cam = LatestRequest(view.jobs.pool), LatestRequest(view.jobs.pool)
        self._texture_timer = one_shot(self, self._request_texture)
        # These two wait until the next patch has been drawn.
        self._labels_timer = one_shot(self, self._draw_labels, 1)
        self._cam_timer = one_shot(self, self._request_cam, 1)
        view.scan_changed.connect(self._draw_volume)
        view.selection.changed.connect(self._draw_selection)
        view.labels_changed.connect(self._labels_timer.start)
        view.result_changed.connect(self._on_result_changed)
        self._napari_callbacks = (
            (viewer.dims.events.point, self._on_frame_changed),
            (viewer.layers.events.removing, self._make_canvas_current),
            (viewer.layers.events.removed, self._on_layer_removed),
            (viewer.layers.events.inserted, self._on_layer_inserted),
        )
        for event, callback in self._napari_callbacks:
            event.connect(callback)
        viewer.mouse_drag_callbacks.append(self._on_click)

    def close(self) -> None:
        for event, callback in self._napari_callbacks:
            event.disconnect(callback)
        if self._on_click in self._viewer.mouse_drag_callbacks:
            self._viewer.mouse_drag_callbacks.remove(self._on_click)

    def _draw_volume(self) -> None:
        viewer, loaded = self._viewer, self._view.loaded
        self._rebuilding, self._drawn = True, loaded
        self._canvas = self._canvas or _canvas_near(self._page)
        self._texture.cancel()
        self._cam.cancel()
        try:
            for layer in [layer for layer in viewer.layers if PLACEHOLDER in layer.metadata]:
                viewer.layers.remove(layer)
            # Reusing the layers is quicker, and keeps the zoom.
            if not (loaded and self._layers and self._layers.can_show(loaded)):
                self._rebuild(loaded)
            if loaded and self._layers:
                frame, self._outlined_patch = self._view.cell
                self._layers.set_volume(loaded, self._outlined_patch)
                self._layers.draw(frame)
                viewer.canvas.overlays.text.text = (
                    tr("Synthetic") if loaded.volume.synthetic else ""
                )
                visible = self._layers.by_name["LBP"].visible
                self._texture_timer.start(0 if visible else _HIDDEN_TEXTURE_DELAY_MS)
                if loaded.labels:
                    self._labels_timer.start()
        finally:
            self._rebuilding = False

    def _rebuild(self, loaded: LoadedScan | None) -> None:
        overlays, old = self._viewer.canvas.overlays, self._layers
        if old:
            old.remove()
        overlays.text.visible = loaded is not None
        overlays.scale_bar.visible = bool(loaded and loaded.volume.pixel_size)
        self._layers = VolumeLayers(self._viewer, loaded) if loaded else None
        if old and self._layers:
            for name, layer in self._layers.by_name.items():
                layer.visible = old.by_name[name].visible

    def _request_texture(self) -> None:
        if loaded := self._view.loaded:
            texture = partial(layer_data.texture, loaded.volume.frames)
            self._texture.request(texture, partial(self._draw_layer, "LBP"))

    def _on_result_changed(self) -> None:
        self._cam.cancel()
        self._cam_timer.start()
        # A new volume's CAM is cleared as the volume is drawn, and a new result covers the old.
        if self._layers and self._view.loaded is self._drawn and not self._view.result:
            cam = self._layers.by_name["CAM"].data
            if cam.any():
                self._draw_layer("CAM", np.zeros_like(cam))

    def _request_cam(self) -> None:
        view, choice = self._view, self._view.overlay
        if not (view.loaded and view.result):
            return
        frames, result = view.loaded.volume.frames, view.result
        overlay = Overlay(frames, view.loaded.grid, result.prediction, result.policy)
        name, settings = choice.class_name, view.settings
        classes = [settings.classes.index(name)] if name else settings.risk_indices
        work: dict[OverlayStyle, Callable[[], np.ndarray]] = {
            "outline": overlay.outline,
            "filled": overlay.evidence,
            "plain": partial(overlay.plain_cam, classes),
        }
        self._cam.request(work[choice.style], partial(self._draw_overlay, choice.style))

    def _draw_overlay(self, style: OverlayStyle, data: np.ndarray) -> None:
        if self._layers:
            self._layers.set_overlay_style(style)
            self._draw_layer("CAM", data)

    def _draw_layer(self, name: str, data: np.ndarray) -> None:
        if self._layers:
            self._layers.fill(name, data)
            self._layers.draw()

    def _draw_selection(self) -> None:
        """The layers hold every frame, so a frame step does not change their data."""
        if (loaded := self._view.loaded) and self._layers:
            frame, patch = self._view.cell
            if patch != self._outlined_patch:
                self._layers.fill("Patch grid", layer_data.grid_lines(loaded.grid, patch))
                self._outlined_patch = patch
            self._layers.draw(frame)

    def _draw_labels(self) -> None:
        if self._view.loaded and self._layers:
            self._layers.draw_labels(self._view.loaded, self._view.settings)

    def _on_frame_changed(self) -> None:
        if self._view.loaded and not self._rebuilding and self._viewer.dims.ndim >= 3:
            frame, (old_frame, patch) = round(self._viewer.dims.point[-3]), self._view.cell
            if frame != old_frame:
                self._view.selection.select(frame, patch)

    def _on_layer_inserted(self, event: Any) -> None:
        layer, tell = event.value, self._view.jobs.notifier.tell
        if self._view.loaded is None:
            return
        if isinstance(layer, Image) and not self._rebuilding and PLACEHOLDER not in layer.metadata:
            tell(
                tr(
                    "The verdict and the labels belong to the OCT layer, not to the layer {name}.",
                    name=layer.name,
                )
            )
        elif isinstance(layer, Labels) and PLUGIN_LAYER not in layer.metadata:
            tell(
                tr(
                    "The layer {name} will not be saved. To save a mask, use the Paint tab.",
                    name=layer.name,
                )
            )

    def _make_canvas_current(self) -> None:
        """napari frees a layer in whichever OpenGL context is current, as after a dialog closes."""
        if self._canvas:
            self._canvas.makeCurrent()

    def _on_layer_removed(self, event: Any) -> None:
        # Not `is`: napari hands plugins proxies of its layers.
        if not self._rebuilding and self._layers and self._layers.by_name["OCT"] == event.value:
            # Later, since napari may be in the middle of removing the other layers too.
            QTimer.singleShot(0, self._view, self._view.close_scan)

    def _on_click(self, viewer: Any, event: Any) -> Iterator[None]:
        pressed = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        loaded = self._view.loaded
        if loaded and self._layers and np.abs(event.pos - pressed).max() <= _CLICK_PIXELS:
            column = self._layers.by_name["OCT"].world_to_data(event.position)[-1]
            self._view.selection.select(self._view.cell[0], loaded.grid.nearest_patch(column))


def _canvas_near(widget: QWidget) -> QOpenGLWidget | None:
    """The caller keeps it, since a closing panel leaves the window before its layers do."""
    while parent := widget.parentWidget():
        widget = parent
    return widget.findChild(QOpenGLWidget)
