"""The Mask layer, on which she paints regions. Each stroke is stored as it ends."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.loading import LoadedScan
from napari_octcadx.core.session import Session
from napari_octcadx.viewer.viewer_controller import OURS
from napari_octcadx.viewer.volume_layers import placement
from octcadx.language import tr
from octcadx.study.masks import Mask
from octcadx.study.study import Study

_PAUSE_MS = 300
_BRUSH = ("selected_label", "brush_size")


class PaintController(QObject):
    changed = Signal()

    def __init__(self, viewer: Any, session: Session) -> None:
        super().__init__(session)
        self.layer: Any = None
        self.known: dict[int, Mask] = {}
        """The stored masks of the scan on show. Its other frames are unknown."""
        self._viewer, self._session = viewer, session
        self._owner: tuple[Study, int] | None = None
        self._sent: dict[int, Mask] = {}
        self._clear: set[int] = set()
        """Frames that she has said hold nothing, which a stroke that is undone leaves so."""
        self._brush: dict[str, int] = {}
        self._lane = SerialExecutor(self, session.told.emit)
        # napari's undo and redo announce themselves only as a redraw, as a frame step does.
        self._store_soon = QTimer(self)
        self._store_soon.setSingleShot(True)
        self._store_soon.setInterval(_PAUSE_MS)
        self._store_soon.timeout.connect(self.store)
        session.shown_changed.connect(self._follow)
        session.painting_changed.connect(self._follow)

    def use(self, tool: str) -> None:
        """Take up one of the Labels layer's tools."""
        if self.layer is None or self.layer not in self._viewer.layers:
            self._follow()
        else:
            self._viewer.layers.selection.active = self.layer
            if not self.layer.visible:  # setting it to what it is would put the tool down
                self.layer.visible = True
            self.layer.mode = tool

    def mark_clear(self) -> None:
        """She has checked this frame, and it holds no region."""
        frame = self._session.cell[0]
        if self.layer is not None and not self.layer.data[frame].any():
            self._clear ^= {frame}
            self._send({frame: self.layer.data[frame].copy() if frame in self._clear else None})

    def store(self) -> None:
        if self.layer is None:
            return
        changes: dict[int, Mask | None] = {}
        for frame, mask in enumerate(self.layer.data):
            sent = self._sent.get(frame)
            if mask.any() if sent is None else not np.array_equal(mask, sent):
                changes[frame] = mask.copy() if mask.any() or frame in self._clear else None
        self._send(changes)

    def _send(self, changes: dict[int, Mask | None]) -> None:
        if not (changes and self._owner):
            return
        (study, scan), layer = self._owner, self.layer
        self._sent = _with(self._sent, changes)

        def stored(_: None) -> None:
            if layer is self.layer:
                self.known = _with(self.known, changes)
                self.changed.emit()
            self._session.labels_changed.emit()

        def fail(message: str) -> None:
            if layer is self.layer:
                self._sent = self.known  # so that the next stroke tries these again
            self._session.told.emit(tr("That painting was not stored. {message}", message=message))

        self._lane.run(partial(study.masks.give, scan, changes), stored, fail)

    def _follow(self) -> None:
        self.store()
        if self.layer is not None:
            self._brush = {name: getattr(self.layer, name) for name in _BRUSH}
        if self.layer is not None and self.layer in self._viewer.layers:
            self._viewer.layers.remove(self.layer)
            self._viewer.layers.selection.active = next(iter(self._viewer.layers), None)
        self.layer, self._owner, self.known, self._sent = None, None, {}, {}
        self.changed.emit()
        study, shown = self._session.study, self._session.shown
        if self._session.painting and study and shown and shown.scan:
            owner = self._owner = (study, shown.scan.id)
            self._lane.run(partial(study.masks.of, shown.scan.id), partial(self._add, owner, shown))

    def _add(self, owner: tuple[Study, int], shown: LoadedScan, known: dict[int, Mask]) -> None:
        if owner is not self._owner:
            return
        masks = np.zeros(shown.volume.frames.shape, np.uint8)
        for frame, mask in known.items():
            masks[frame] = mask
        self.known = self._sent = known
        self._clear = {frame for frame, mask in known.items() if not mask.any()}
        self.layer = self._viewer.add_labels(
            masks, name="Mask", metadata={OURS: True}, opacity=0.45, **placement(shown)
        )
        self.layer.brush_size = max(masks.shape[1:]) // 25 + 1
        for name, value in self._brush.items():
            setattr(self.layer, name, value)
        self.layer.events.paint.connect(self._after_stroke)
        self.layer.events.set_data.connect(self._after_redraw)
        self.use("paint")
        self.changed.emit()

    def _after_stroke(self) -> None:
        self._store_soon.start(0)  # a fill is announced before its pixels are written

    def _after_redraw(self) -> None:
        if not self._store_soon.isActive():
            self._store_soon.start(_PAUSE_MS)


def _with(masks: dict[int, Mask], changes: dict[int, Mask | None]) -> dict[int, Mask]:
    return {frame: mask for frame, mask in {**masks, **changes}.items() if mask is not None}
