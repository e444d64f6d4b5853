"""One reader's turn in a reader study: bare images in a fixed order, with each answer timed."""

import time
from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.prefetch import Prefetcher
from napari_octcadx.core.study_context import StudyContext
from octcadx.errors import describe_error
from octcadx.evaluation.reader_study import (
    ReaderStudy,
    answer_item,
    reader_studies,
    start_reader_study,
)
from octcadx.language import tr
from octcadx.scans.volume import Pixels
from octcadx.study.reader_studies import ReaderItem, ReaderStudyLevel

MIN_VIEWING_SECONDS = 0.25
"""No answer is accepted sooner, or a key pressed twice would answer an item unseen."""


class ReaderStudyController(QObject):
    """Shows a reader study's items one at a time, and stores the answers."""

    changed = Signal()
    pixels_changed = Signal()

    def __init__(self, context: StudyContext) -> None:
        super().__init__(context)
        self.study: ReaderStudy | None = None
        self.reader: str | None = None
        """None while the readers' disagreements are being settled."""
        self.order: list[int] = []
        self.answers: dict[int, str] = {}
        self.index = 0
        self.pixels: Pixels | None = None
        self.error: str | None = None
        self._context, self._edits = context, context.jobs.edits
        self._images = Prefetcher[ReaderItem, Pixels](context.jobs.pool, self._read, self._on_read)
        self._shown_at: float | None = None
        context.view.scan_changed.connect(lambda: self.end() if context.view.loaded else None)

    @property
    def item(self) -> int | None:
        """The number of the current item, or None after the last."""
        return self.order[self.index] if self.index < len(self.order) else None

    @property
    def synthetic(self) -> bool:
        scans, items = self._context.snapshot.scans_by_id, self.study.items if self.study else ()
        return any(scans[item.scan].synthetic for item in items if item.scan in scans)

    @property
    def ready(self) -> bool:
        """Whether the current item is shown, and can be answered."""
        return self._shown_at is not None

    def list_studies(self, then: Callable[[list[ReaderStudy]], object]) -> None:
        self._edits.run(partial(reader_studies, self._context.study), then)

    def create(
        self, name: str, level: ReaderStudyLevel, count: int | None, reader: str | None
    ) -> None:
        start = partial(start_reader_study, self._context.study, name, level, count)
        self._edits.run(start, lambda study: self.resume(study.name, reader))

    def resume(self, name: str, reader: str | None) -> None:
        """Go to the reader's first unanswered item. `reader` is a key from `reader_key`."""

        def show(studies: list[ReaderStudy]) -> None:
            study = next(study for study in studies if study.name == name)
            self._context.note_activity()
            self._context.view.close_scan()
            self.study, self.reader = study, reader
            self.order = study.disputed if reader is None else list(range(len(study.items)))
            self.answers = dict(
                study.adjudicated if reader is None else study.answers.get(reader, {})
            )
            self._go_to(self._next_unanswered(0))

        self.list_studies(show)

    def end(self) -> None:
        if self.study:
            self.study, self.order = None, []
            self._go_to(0)

    def answer(self, answer: str) -> None:
        study, item = self.study, self.item
        if item is None or not (study and self._shown_at):
            return
        if (seconds := time.monotonic() - self._shown_at) < MIN_VIEWING_SECONDS:
            return

        def advance(_: None) -> None:
            if self.study is study:  # the reader may have left meanwhile
                self.answers[item] = answer
                self._go_to(self._next_unanswered(self.index + 1))

        def fail(error: BaseException) -> None:
            if self.study is study:
                self.error = describe_error(error)
                self.changed.emit()
            else:
                self._context.notifier.report(error)

        self._shown_at = None  # the next item comes only once this answer is stored
        store = partial(answer_item, self._context.study, study, self.reader, item, answer, seconds)
        self._edits.run(store, advance, fail)

    def step(self, by: int) -> None:
        self._go_to(min(max(self.index + by, 0), len(self.order)))

    def _next_unanswered(self, start: int) -> int:
        indices = range(start, len(self.order))
        return next((n for n in indices if self.order[n] not in self.answers), len(self.order))

    def _upcoming(self) -> list[ReaderItem]:
        """The current item and the one after it."""
        numbers = self.order[self.index : self.index + 2]
        return [self.study.items[number] for number in numbers] if self.study else []

    def _go_to(self, index: int) -> None:
        self.index = index
        self._images.prefetch(self._upcoming())
        self._show()

    def _on_read(self, item: ReaderItem) -> None:
        if self.pixels is None and item in self._upcoming()[:1]:
            self._show()

    def _show(self) -> None:
        self.pixels = self.error = self._shown_at = None
        for item in self._upcoming()[:1]:
            self.pixels = self._images.loaded.get(item)
            if self.pixels is None and item in self._images.loaded:
                # The error's own message would name the file, and so the patient.
                self.error = tr("This item's scan cannot be read. Press Next to skip it.")
        self.pixels_changed.emit()
        if self.pixels is not None:
            self._shown_at = time.monotonic()
        self.changed.emit()

    def _read(self, item: ReaderItem) -> Pixels:
        scans = self._context.study.scans
        frames = scans.read(scans.get(item.scan)).frames
        if item.window is None:
            return frames
        frame, top, left, height, width = item.window
        return frames[[frame], top : top + height, left : left + width]
