"""The napari layer on which masks are painted."""

from typing import Any

from qtpy.QtCore import QObject

from napari_octcadx.core.jobs import one_shot
from napari_octcadx.painting.paint_controller import PaintController
from napari_octcadx.viewer.volume_layers import PLUGIN_LAYER, placement

_REDRAW_DELAY_MS = 300
_BRUSH_SETTINGS = ("selected_label", "brush_size")


class MaskLayer(QObject):
    """Shows the controller's draft in a Labels layer, and has each stroke stored as it ends."""

    def __init__(self, viewer: Any, painting: PaintController) -> None:
        super().__init__(painting)
        self._viewer, self._painting = viewer, painting
        self._layer: Any = None
        self._brush: dict[str, int] = {}
        self._store_timer = one_shot(self, painting.store)
        painting.draft_changed.connect(self._replace_layer)

    def use_tool(self, tool: str) -> None:
        if self._layer is None or self._layer not in self._viewer.layers:
            self._painting.reload()
            return
        self._viewer.layers.selection.active = self._layer
        if not self._layer.visible:  # setting it when it is already true would drop the tool
            self._layer.visible = True
        self._layer.mode = tool

    def _replace_layer(self) -> None:
        layers, old, self._layer = self._viewer.layers, self._layer, None
        if old is not None:
            self._brush = {name: getattr(old, name) for name in _BRUSH_SETTINGS}
        if old is not None and old in layers:
            layers.remove(old)
            layers.selection.active = next(iter(layers), None)
        if (draft := self._painting.draft) is None:
            return
        layer = self._layer = self._viewer.add_labels(
            draft.pixels,
            name="Mask",
            metadata={PLUGIN_LAYER: True},
            opacity=0.45,
            **placement(draft.loaded),
        )
        layer.brush_size = max(draft.pixels.shape[1:]) // 25 + 1
        for name, value in self._brush.items():
            setattr(layer, name, value)
        layer.events.data.connect(lambda _: setattr(draft, "pixels", layer.data))
        layer.events.paint.connect(self._on_stroke)
        layer.events.set_data.connect(self._on_redraw)
        self.use_tool("paint")

    def _on_stroke(self) -> None:
        self._store_timer.start(0)  # a fill is announced before its pixels are written

    def _on_redraw(self) -> None:
        """napari's undo and redo announce themselves only as a redraw, as a frame step does."""
        if not self._store_timer.isActive():
            self._store_timer.start(_REDRAW_DELAY_MS)
