"""Loading the current scan's masks, and storing each stroke."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import LatestRequest
from napari_octcadx.core.loading import LoadedScan
from napari_octcadx.core.mode import Mode
from napari_octcadx.core.study_context import StudyContext
from octcadx.language import tr_noop
from octcadx.study.masks import Mask

_NOT_STORED = tr_noop("That stroke was not stored. {reason}")


@dataclass(eq=False)
class MaskDraft:
    """One scan's masks while they are being painted. A frame without a mask is unknown."""

    scan_id: int
    loaded: LoadedScan
    pixels: Mask
    """Of every frame. The Mask layer paints into this array."""
    stored: dict[int, Mask]
    sent: dict[int, Mask]
    """What `stored` will be once the pending writes are done."""
    clear_frames: set[int]
    """The frames that were checked and hold no region. Undoing a stroke leaves them so."""


class PaintController(QObject):
    """Holds a draft of the current scan's masks while the Paint tab is in front."""

    draft_changed = Signal()
    stored = Signal()

    def __init__(self, context: StudyContext) -> None:
        super().__init__(context)
        self.draft: MaskDraft | None = None
        self._masks, self._view, self._edits = context.study.masks, context.view, context.jobs.edits
        self._context, self._request = context, LatestRequest(self._edits)
        for signal in (self._view.scan_changed, self._view.mode_changed, context.masks_imported):
            signal.connect(self.reload)

    def reload(self) -> None:
        """Store any last stroke, and then read the masks again."""
        self.store()
        self._request.cancel()
        self.draft, loaded = None, self._view.loaded
        self.draft_changed.emit()
        if self._view.mode is Mode.PAINT and loaded and (scan := loaded.scan):
            start = partial(self._start_draft, scan.id, loaded)
            self._request.request(partial(self._masks.of, scan.id), start)

    def toggle_clear(self) -> None:
        """Say that the current frame was checked and holds no region, or take that back."""
        frame = self._view.cell[0]
        if (draft := self.draft) and not draft.pixels[frame].any():
            draft.clear_frames ^= {frame}
            mask = draft.pixels[frame].copy() if frame in draft.clear_frames else None
            self._write(draft, {frame: mask})

    def store(self) -> None:
        """Store the frames that have changed."""
        if (draft := self.draft) is None:
            return
        changes: dict[int, Mask | None] = {}
        for frame, mask in enumerate(draft.pixels):
            sent = draft.sent.get(frame)
            if mask.any() if sent is None else not np.array_equal(mask, sent):
                changes[frame] = mask.copy() if mask.any() or frame in draft.clear_frames else None
        if changes:
            self._write(draft, changes)

    def _start_draft(self, scan_id: int, loaded: LoadedScan, stored: dict[int, Mask]) -> None:
        pixels = np.zeros(loaded.volume.frames.shape, np.uint8)
        for frame, mask in stored.items():
            pixels[frame] = mask
        clear_frames = {frame for frame, mask in stored.items() if not mask.any()}
        self.draft = MaskDraft(scan_id, loaded, pixels, stored, stored, clear_frames)
        self.draft_changed.emit()

    def _write(self, draft: MaskDraft, changes: dict[int, Mask | None]) -> None:
        def done(_: None) -> None:
            draft.stored = _updated(draft.stored, changes)
            self.stored.emit()

        def fail(_: BaseException) -> None:
            draft.sent = draft.stored  # so that the next stroke tries these frames again

        draft.sent = _updated(draft.sent, changes)
        self._context.note_activity()
        self._edits.run(
            partial(self._masks.assign, draft.scan_id, changes), done, fail, _NOT_STORED
        )


def _updated(masks: dict[int, Mask], changes: dict[int, Mask | None]) -> dict[int, Mask]:
    return {frame: mask for frame, mask in {**masks, **changes}.items() if mask is not None}
