"""The viewer's layers, kept in step with the session; and clicks and frame steps sent back."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from napari.utils import Colormap
from qtpy.QtCore import QObject, QTimer

from napari_octcadx import palette, pictures
from napari_octcadx.background import Lane
from napari_octcadx.loading import Shown
from napari_octcadx.reader import STAND_IN
from napari_octcadx.result import Result
from napari_octcadx.session import Session

OURS = "octcadx"
"""In the metadata of the Labels layers that the plugin makes."""
_AXES = ("frame", "row", "column")
_CLICK_PIXELS = 4
_NO_PICTURE = np.zeros((1, 1, 1), np.uint8)
# Clear up to even odds, which is what empty background gets, so that only evidence is coloured.
_HEAT = {0: (0.8, 0, 0.2, 0), 0.6: (0.8, 0, 0.2, 0), 0.8: (1, 0.35, 0, 0.8), 1: (1, 0.85, 0, 1)}


class Layers(QObject):
    def __init__(self, viewer: Any, session: Session, result: Result) -> None:
        super().__init__(session)
        self._viewer, self._session, self._result = viewer, session, result
        self._layers: dict[str, Any] = {}
        self._geometry: object = None
        self._outlined: tuple[Shown, int] | None = None
        self._rebuilding = False
        self._lane = Lane(self, session.told.emit)
        session.shown_changed.connect(self._draw_volume)
        session.cell_changed.connect(self._draw_cell)
        session.labels_changed.connect(self._draw_labels)
        result.changed.connect(self._draw_cam)
        result.cam_changed.connect(self._draw_cam)
        viewer.dims.events.point.connect(self._follow_frame)
        viewer.layers.events.removed.connect(self._follow_removal)
        viewer.layers.events.inserted.connect(self._follow_insertion)
        viewer.mouse_drag_callbacks.append(self._follow_click)

    def close(self) -> None:
        self._viewer.dims.events.point.disconnect(self._follow_frame)
        self._viewer.layers.events.removed.disconnect(self._follow_removal)
        self._viewer.layers.events.inserted.disconnect(self._follow_insertion)
        if self._follow_click in self._viewer.mouse_drag_callbacks:
            self._viewer.mouse_drag_callbacks.remove(self._follow_click)

    def _draw_volume(self) -> None:
        shown = self._session.shown
        geometry = shown and (shown.volume.frames.shape, shown.volume.pixel_size, shown.grid.width)
        self._rebuilding = True
        try:
            for layer in [x for x in self._viewer.layers if STAND_IN in x.metadata]:
                self._viewer.layers.remove(layer)
            # Layers are reused where they can be: it is quicker, and keeps her zoom.
            if geometry != self._geometry or not all(map(self._is_listed, self._layers.values())):
                self._rebuild(shown)
                self._geometry = geometry
            if shown:
                image, lbp = self._layers["OCT"], self._layers["LBP"]
                image.data, lbp.data = shown.volume.frames, _blank(shown.volume.frames.shape)
                image.contrast_limits_range = image.contrast_limits = shown.grey_range
                self._viewer.canvas.overlays.text.text = "Synthetic" * shown.volume.synthetic
                self._lane.run(partial(self._texture, shown), partial(self._take_texture, shown))
            self._outlined = None
            self._draw_labels()
            self._draw_cell()
        finally:
            self._rebuilding = False

    def _rebuild(self, shown: Shown | None) -> None:
        viewer = self._viewer
        visible = {name: layer.visible for name, layer in self._layers.items()}
        for layer in filter(self._is_listed, self._layers.values()):
            viewer.layers.remove(layer)
        self._layers = {}
        viewer.canvas.overlays.text.visible = shown is not None
        viewer.canvas.overlays.scale_bar.visible = bool(shown and shown.volume.pixel_size)
        if shown is None:
            return
        frames, placed = shown.volume.frames, placement(shown)
        size = np.array(placed["scale"][1:], float)
        cam_shape = pictures.cam_shape(*frames.shape[1:])
        cam_size = size * frames.shape[1:] / cam_shape
        add_image = partial(viewer.add_image, rgb=False, **placed)
        added = [
            add_image(frames, name="OCT", contrast_limits=shown.grey_range),
            add_image(_blank(frames.shape), name="LBP", contrast_limits=(0, 255), visible=False),
            add_image(
                np.zeros((len(frames), *cam_shape), np.float32),
                name="CAM",
                scale=(1, *cam_size),
                translate=(0, *(cam_size - size) / 2),
                colormap=Colormap(list(_HEAT.values()), controls=list(_HEAT), name="activation"),
                contrast_limits=(0, 1),
                interpolation2d="linear",
                opacity=0.28,
            ),
            viewer.add_vectors(
                pictures.grid_lines(shown.grid, 0),
                name="Patch grid",
                vector_style="line",
                edge_width=max(frames.shape[1:]) / 300,
                opacity=1,
                **placed,
            ),
            viewer.add_points(
                ndim=3,
                name="Patch labels",
                symbol="square",
                size=shown.grid.width / 6.5,
                border_width=0,
                **placed,
            ),
        ]
        names = ("OCT", "LBP", "CAM", "Patch grid", "Patch labels")
        self._layers = dict(zip(names, added, strict=True))
        for name, was_visible in visible.items():
            self._layers[name].visible = was_visible
        viewer.layers.selection.active = self._layers["OCT"]
        viewer.reset_view()

    def _texture(self, shown: Shown) -> np.ndarray:
        wanted = shown is self._session.shown
        return pictures.texture(shown.volume.frames) if wanted else _NO_PICTURE

    def _take_texture(self, shown: Shown, texture: np.ndarray) -> None:
        if shown is self._session.shown:
            self._layers["LBP"].data = texture

    def _draw_cam(self) -> None:
        shown, prediction = self._session.shown, self._result.prediction
        if shown is None or not self._layers:
            return
        layer, (frames, rows, _) = self._layers["CAM"], shown.volume.frames.shape
        shape = layer.data.shape[1:]
        if prediction:
            layer.data = prediction.activation(self._result.cam_classes, shown.grid, shape, rows)
        else:
            layer.data = np.zeros((frames, *shape), np.float32)

    def _draw_cell(self) -> None:
        """The layers hold every frame, so that a frame step leaves them alone."""
        if (shown := self._session.shown) is None:
            return
        frame, patch = self._session.cell
        if self._outlined != (shown, patch):
            layer = self._layers["Patch grid"]
            layer.data = pictures.grid_lines(shown.grid, patch)
            if self._outlined is None:
                layer.edge_color = pictures.grid_colours(shown.grid)
            self._outlined = (shown, patch)
        if self._viewer.dims.point[-3] != frame:
            self._viewer.dims.set_point(-3, frame)

    def _draw_labels(self) -> None:
        session, labels = self._session, self._session.labels
        if session.shown is None:
            return
        grid, layer = session.shown.grid, self._layers["Patch labels"]
        if labels or len(layer.data):
            layer.data = np.reshape([pictures.label_place(grid, *cell) for cell in labels], (-1, 3))
        if labels:
            layer.face_color = [palette.answer_colour(session.settings, a) for a in labels.values()]
            layer.text = {"string": list(labels.values()), "color": "white", "size": 8}
        layer.editable = False  # a point moved by hand would not be a stored label

    def _follow_frame(self) -> None:
        if self._session.shown and not self._rebuilding and self._viewer.dims.ndim >= 3:
            self._session.select(round(self._viewer.dims.point[-3]), self._session.cell[1])

    def _follow_insertion(self, event: Any) -> None:
        layer = event.value
        foreign = not self._rebuilding and STAND_IN not in layer.metadata
        if self._session.shown and foreign and isinstance(layer, Image):
            self._session.told.emit(
                f"The verdict and labels are the OCT layer's, not {layer.name}'s."
            )
        elif self._session.shown and isinstance(layer, Labels) and OURS not in layer.metadata:
            self._session.told.emit(f"{layer.name} is not stored. Paint masks in the Paint tab.")

    def _follow_removal(self, event: Any) -> None:
        # Not `is`: napari hands plugins proxies of its layers.
        if not self._rebuilding and self._layers.get("OCT") == event.value:
            # Later, since napari may be in the middle of removing the others too.
            QTimer.singleShot(0, self, self._session.close_scan)

    def _follow_click(self, viewer: Any, event: Any) -> Iterator[None]:
        pressed = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        shown = self._session.shown
        if shown and np.abs(event.pos - pressed).max() <= _CLICK_PIXELS:
            column = self._layers["OCT"].world_to_data(event.position)[-1]
            self._session.select(self._session.cell[0], shown.grid.nearest_patch(column))

    def _is_listed(self, layer: Any) -> bool:
        return layer in self._viewer.layers


def placement(shown: Shown) -> dict[str, Any]:
    """What lays a layer over the volume's pixels."""
    size = shown.volume.pixel_size
    units = ("pixel", *("um" if size else "pixel",) * 2)
    return {"scale": (1, *(size or (1, 1))), "units": units, "axis_labels": _AXES}


def _blank(shape: tuple[int, ...]) -> np.ndarray:
    return np.zeros(shape, np.uint8)
