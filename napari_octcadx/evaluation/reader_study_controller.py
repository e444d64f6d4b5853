"""One reader's turn in a reader study: bare pixels in a fixed order, against the clock."""

import time
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.session import Session
from octcadx.evaluation.reader_study import (
    ReaderItem,
    ReaderStudy,
    answer_item,
    reader_key,
    reader_studies,
)
from octcadx.language import tr
from octcadx.scans.volume import Pixels
from octcadx.study.study import Study

GLANCE_SECONDS = 0.25
"""No answer is taken sooner, or a key pressed twice would answer an item unseen."""


class ReaderStudyController(QObject):
    changed = Signal()

    def __init__(self, viewer: Any, session: Session) -> None:
        super().__init__(session)
        self.study: ReaderStudy | None = None
        self.reader: str | None = None
        """None while disagreements are being settled."""
        self.order: list[int] = []
        self.answers: dict[int, str] = {}
        self.place = 0
        self.fault: str | None = None
        self._viewer, self._session = viewer, session
        self._layer: Any = None
        self._pixels: dict[int, Pixels] = {}
        self._since: float | None = None
        self._files, self._edits = (
            SerialExecutor(self, self._fail),
            SerialExecutor(self, self._fail),
        )
        session.study_changed.connect(self.end)
        session.shown_changed.connect(lambda: self.end() if session.shown else None)

    @property
    def item(self) -> int | None:
        return self.order[self.place] if self.place < len(self.order) else None

    @property
    def synthetic(self) -> bool:
        scans = self._session.contents.by_id
        items = self.study.items if self.study else ()
        return any(scans[item.scan].synthetic for item in items if item.scan in scans)

    @property
    def ready(self) -> bool:
        return self._since is not None

    def begin(self, name: str, reader: str | None) -> None:
        """Where she left off."""
        key = None if reader is None else reader_key(reader)

        def take(studies: list[ReaderStudy]) -> None:
            study = next(one for one in studies if one.name == name)
            self._session.close_scan()
            self.study, self.reader = study, key
            self.order = study.disputed if key is None else list(range(len(study.items)))
            self.answers = dict(study.settled if key is None else study.answers.get(key, {}))
            self._go(self._next_open(0))

        if self._session.study:
            self._edits.run(partial(reader_studies, self._session.study), take)

    def end(self) -> None:
        if self.study:
            self._clear()
            self.study, self._pixels = None, {}
            self.changed.emit()

    def answer(self, answer: str) -> None:
        item, store, study = self.item, self._session.study, self.study
        if item is None or not (store and study and self._since):
            return
        if (seconds := time.monotonic() - self._since) < GLANCE_SECONDS:
            return

        def stored(_: None) -> None:
            if self.study is study:
                self.answers[item] = answer
                self._go(self._next_open(self.place + 1))

        self._since = None  # the next item comes only once this answer is safe
        self._edits.run(
            partial(answer_item, store, study, self.reader, item, answer, seconds), stored
        )

    def step(self, by: int) -> None:
        self._go(min(max(self.place + by, 0), len(self.order)))

    def _next_open(self, start: int) -> int:
        places = range(start, len(self.order))
        return next((p for p in places if self.order[p] not in self.answers), len(self.order))

    def _go(self, place: int) -> None:
        store, study = self._session.study, self.study
        self.place, self.fault, self._since = place, None, None
        wanted = self.order[place : place + 2]
        self._pixels = {item: self._pixels[item] for item in wanted if item in self._pixels}
        self._show()
        for item in (item for item in wanted if item not in self._pixels):
            if store and study:
                take, fail = partial(self._take, study, item), partial(self._unread, item)
                self._files.run(partial(_read, store, study.items[item]), take, fail)

    def _take(self, study: ReaderStudy, item: int, pixels: Pixels) -> None:
        if self.study is study:
            self._pixels[item] = pixels
            if item == self.item and not self.ready:
                self._show()

    def _unread(self, item: int, _: str) -> None:
        if item == self.item:  # the message would name the file, and so the patient
            self._fail(tr("This item's scan cannot be read. Go on to the next."))

    def _fail(self, message: str) -> None:
        self.fault = message
        self.changed.emit()

    def _show(self) -> None:
        pixels = self._pixels.get(self.item) if self.item is not None else None
        layer = self._layer if self._layer in self._viewer.layers else None
        if pixels is None or (layer and layer.data.shape != pixels.shape):
            self._clear()
            layer = None
        if pixels is not None:
            if layer:
                layer.data = pixels
            else:
                self._layer = self._viewer.add_image(pixels, name="OCT", rgb=False)
                self._layer.help = ""  # it would say that 2 transforms the image
            low, high = float(pixels.min()), float(pixels.max())
            self._layer.contrast_limits = low, high if high > low else low + 1
            self._viewer.dims.set_current_step(0, 0)
            self._since = time.monotonic()
        self.changed.emit()

    def _clear(self) -> None:
        if self._layer in self._viewer.layers:
            self._viewer.layers.remove(self._layer)
        self._layer = self._since = None


def _read(study: Study, item: ReaderItem) -> Pixels:
    frames = study.scans.read(study.scans.get(item.scan)).frames
    if item.window is None:
        return frames
    frame, top, left, height, width = item.window
    return frames[[frame], top : top + height, left : left + width]
