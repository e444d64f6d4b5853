"""The five layers that show a volume.

Giving a layer new data makes napari measure and slice it at once, which for all five takes longer
than a frame step. So a volume of the same shape is copied into their arrays, and sliced once.
"""

from typing import Any

import numpy as np
from napari.utils import Colormap
from napari.utils.color import ColorValue

from napari_octcadx.controls import palette
from napari_octcadx.core.loading import LoadedScan
from napari_octcadx.core.scan_view import OverlayStyle
from napari_octcadx.viewer import layer_data
from octcadx.clinic.verdict_styles import OVERLAY_COLOURS
from octcadx.diagnosis.overlay import overlay_shape
from octcadx.language import tr
from octcadx.study.settings import Settings

PLUGIN_LAYER = "octcadx"
"""A key in the metadata of the Labels layers that the plugin makes."""
_NAMES = ("OCT", "LBP", "CAM", "Patch grid", "Patch labels")
_MAX_BYTES_COPIED = 64_000_000
_FILLED_OPACITY = 0.28


class VolumeLayers:
    """The image, its texture, the CAM, the patch grid and the patch labels."""

    def __init__(self, viewer: Any, loaded: LoadedScan) -> None:
        self._viewer, self._pixel_size = viewer, loaded.volume.pixel_size
        self._geometry: object = None
        self._overlay_style: OverlayStyle = "outline"
        self._stale: set[str] = set()
        position, empty = placement(loaded), np.zeros((1, 2, 2), np.uint8)
        colours, controls = list(OVERLAY_COLOURS.values()), list(OVERLAY_COLOURS)
        heat = Colormap(colours, controls=controls, name="activation")
        smooth = {"colormap": heat, "interpolation2d": "linear"}
        words = {"string": {"constant": ""}, "color": "white", "size": 8}
        squares = {"symbol": "square", "border_width": 0, "text": words}
        added = (
            viewer.add_image(empty, name="OCT", **position),
            viewer.add_image(
                empty, name="LBP", contrast_limits=(0, 255), visible=False, **position
            ),
            viewer.add_image(
                empty.astype("f"), name="CAM", contrast_limits=(0, 1), **smooth, **position
            ),
            viewer.add_vectors(
                ndim=3, name="Patch grid", vector_style="line", opacity=1, **position
            ),
            viewer.add_points(ndim=3, name="Patch labels", **squares, **position),
        )
        self.by_name = dict(zip(_NAMES, added, strict=True))
        self.by_name["OCT"].help = ""  # napari's hint would say that 2 transforms the image
        viewer.layers.selection.active = self.by_name["OCT"]

    def can_show(self, loaded: LoadedScan) -> bool:
        listed = all(layer in self._viewer.layers for layer in self.by_name.values())
        return listed and loaded.volume.pixel_size == self._pixel_size

    def remove(self) -> None:
        for layer in self.by_name.values():
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    def set_volume(self, loaded: LoadedScan, patch: int) -> None:
        """Show another volume. The last one's texture, CAM and labels are cleared."""
        image, _, cam, grid, labels = self.by_name.values()
        frames = loaded.volume.frames
        self.fill("OCT", frames)
        self.fill("LBP", np.zeros(frames.shape, np.uint8))
        self.fill("CAM", np.zeros((len(frames), *overlay_shape(*frames.shape)), "f"))
        self.fill("Patch grid", layer_data.grid_lines(loaded.grid, patch))
        self.fill("Patch labels", layer_data.label_positions(loaded.grid))
        labels.shown[:] = False
        if tuple(image.contrast_limits) != loaded.grey_range:
            image.contrast_limits_range = image.contrast_limits = loaded.grey_range
        if self._geometry != (geometry := (frames.shape, loaded.grid.shape, loaded.grid.width)):
            self._geometry, size = geometry, image.scale[1:]
            cam_size = size * frames.shape[1:] / cam.data.shape[1:]
            cam.scale, cam.translate = (1, *cam_size), (0, *(cam_size - size) / 2)
            grid.edge_width = max(frames.shape[1:]) / 300
            grid.edge_color = layer_data.grid_colours(loaded.grid)
            labels.size, labels.editable = (
                loaded.grid.width / 6.5,
                False,
            )  # points are only for display
            labels.canvas_size_limits = 0, 10_000  # or napari draws a dot while none is shown
            self._viewer.reset_view()

    def set_overlay_style(self, style: OverlayStyle) -> None:
        """The opacity changes only with the style, so the user's own choice of it stays."""
        if style != self._overlay_style:
            self._overlay_style = style
            self.by_name["CAM"].opacity = 1 if style == "outline" else _FILLED_OPACITY

    def fill(self, name: str, data: np.ndarray) -> None:
        """Set a layer's data, which the next `draw` shows."""
        layer, copied = self.by_name[name], data.nbytes <= _MAX_BYTES_COPIED
        if copied and (layer.data.shape, layer.data.dtype) == (data.shape, data.dtype):
            layer.data[:] = data
            self._stale.add(name)
        else:
            layer.data = data.copy() if copied else data

    def draw(self, frame: int | None = None) -> None:
        stale, self._stale, dims = self._stale, set(), self._viewer.dims
        if frame is not None and dims.point[-3] != frame:
            dims.set_point(-3, frame)
            if dims.ndim - 3 in dims.not_displayed:  # then that has sliced every layer
                return
        for name in stale:
            self.by_name[name].refresh(extent=False)

    def draw_labels(self, loaded: LoadedScan, settings: Settings) -> None:
        """Every patch has a point, which is hidden while it has no label."""
        layer = self.by_name["Patch labels"]
        answers = {cell: label.answer for cell, label in loaded.labels.items()}
        words = [answers.get((frame, patch), "") for frame, patch in np.ndindex(loaded.grid.shape)]
        colours = {name: ColorValue(palette.answer_colour(settings, name)) for name in set(words)}
        layer.face_color[:] = [colours[name] for name in words]
        layer.shown[:] = list(map(bool, words))
        wording = {name: settings.display_name(name) for name in colours}
        layer.text.string = [wording[name] for name in words]
        layer.refresh(extent=False)


def placement(loaded: LoadedScan) -> dict[str, Any]:
    """The keyword arguments that align a layer with the volume's pixels."""
    size = loaded.volume.pixel_size
    units = ("pixel", *("um" if size else "pixel",) * 2)
    axes = tr("frame"), tr("row"), tr("column")
    return {"scale": (1, *(size or (1, 1))), "units": units, "axis_labels": axes}
