"""Tools for the Mask layer, and which frames are known."""

from functools import partial

from qtpy.QtWidgets import QWidget

from napari_octcadx.core.session import Session
from napari_octcadx.painting.paint_controller import PaintController
from napari_octcadx.widgets.parts import button, column, row, text
from octcadx.language import tr, tr_noop

_HELP = tr_noop(
    "Paint a frame in full or not at all: what you leave in a painted frame is background. "
    "napari's layer controls set the brush and the region's number."
)


class PaintTab(QWidget):
    def __init__(self, session: Session, painting: PaintController) -> None:
        super().__init__()
        self._session, self._painting = session, painting
        self.status = text()
        self.tools = [
            button(words, tip, partial(painting.use, tool))
            for words, tip, tool in (
                (tr("Brush"), tr("Paint the region"), "paint"),
                (tr("Fill"), tr("Fill an outline"), "fill"),
                (tr("Erase"), tr("A frame with nothing left is unknown again"), "erase"),
            )
        ]
        self.clear = button(
            tr("Nothing here"), tr("I checked this frame: no region"), painting.mark_clear
        )
        self.clear.setCheckable(True)
        column(self, self.status, row(*self.tools, self.clear), text(tr(_HELP)), margin=4)
        painting.changed.connect(self._draw)
        session.selection.changed.connect(self._draw)
        self._draw()

    def _draw(self) -> None:
        session, known = self._session, self._painting.known
        ready, frame = self._painting.layer is not None, session.cell[0]
        painted = frame in known and bool(known[frame].any())
        for tool in self.tools:
            tool.setEnabled(ready)
        self.clear.setEnabled(ready and not painted)
        self.clear.setChecked(frame in known and not painted)
        if not (session.shown and session.shown.scan):
            self.status.setText(tr("Show one of the study's scans to paint it."))
            return
        if painted:
            state = tr("Frame {frame} is painted.", frame=frame)
        elif frame in known:
            state = tr("Frame {frame} is clear.", frame=frame)
        else:
            state = tr("Frame {frame} is unknown.", frame=frame)
        frames = session.shown.grid.shape[0]
        count = tr("{known} of {frames} frames are known.", known=len(known), frames=frames)
        self.status.setText(f"{state} {count}")
