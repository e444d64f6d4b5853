"""The Paint tab."""

from functools import partial

from qtpy.QtWidgets import QWidget

from napari_octcadx.controls.parts import button, column, row, text
from napari_octcadx.core.scan_view import ScanViewState
from napari_octcadx.painting.mask_layer import MaskLayer
from napari_octcadx.painting.paint_controller import PaintController
from octcadx.language import tr, tr_noop

_HELP = tr_noop(
    "If you paint in a frame, paint all its regions: the unpainted part counts as background. "
    "Set the brush size and the region number in napari's layer controls."
)


class PaintTab(QWidget):
    """Has the tools for the Mask layer, and says which frames have a mask."""

    def __init__(self, view: ScanViewState, painting: PaintController, layer: MaskLayer) -> None:
        super().__init__()
        self._view, self._painting = view, painting
        self.status = text()
        self.tools = [
            button(title, tip, partial(layer.use_tool, tool))
            for title, tip, tool in (
                (tr("Brush"), tr("Paint the region"), "paint"),
                (tr("Fill"), tr("Fill an outline"), "fill"),
                (tr("Erase"), tr("A frame that is erased completely has no mask again"), "erase"),
            )
        ]
        self.clear = button(
            tr("Nothing here"),
            tr("Mark this frame as checked, with nothing to paint"),
            painting.toggle_clear,
        )
        self.clear.setCheckable(True)
        column(self, self.status, row(*self.tools, self.clear), text(tr(_HELP)), margin=4)
        for signal in (painting.draft_changed, painting.stored, view.selection.changed):
            signal.connect(self._draw)
        self._draw()

    def _draw(self) -> None:
        draft, loaded, frame = self._painting.draft, self._view.loaded, self._view.cell[0]
        masks = draft.stored if draft else {}
        painted = frame in masks and bool(masks[frame].any())
        for tool in self.tools:
            tool.setEnabled(draft is not None)
        self.clear.setEnabled(draft is not None and not painted)
        self.clear.setChecked(frame in masks and not painted)
        if not (loaded and loaded.scan):
            self.status.setText(tr("To paint, first open one of the study's scans."))
            return
        if painted:
            state = tr("Frame {frame} is painted.", frame=frame)
        elif frame in masks:
            state = tr("Frame {frame} has no region.", frame=frame)
        else:
            state = tr("Frame {frame} is not checked yet.", frame=frame)
        count = tr(
            "{done} of {total} frames are checked.", done=len(masks), total=loaded.grid.shape[0]
        )
        self.status.setText(f"{state} {count}")
