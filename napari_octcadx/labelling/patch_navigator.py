"""The order in which patches come: as they lie in the scan, or from one of the guide's queues."""

from collections.abc import Collection
from typing import Literal

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import one_shot
from napari_octcadx.core.session import Session
from napari_octcadx.labelling.suggestion_controller import SuggestionController
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.labelling.patch import CandidatePatch, PatchId
from octcadx.language import tr, tr_noop

QueueMode = Literal["scan", "queue", "test", "doubtful"]
_QUEUES = {
    "queue": (ActiveLearner.queue, tr_noop("No training patient's patch is left in the queue.")),
    "test": (ActiveLearner.test_queue, tr_noop("No test patient's patch is left in the queue.")),
    "doubtful": (ActiveLearner.doubtful, tr_noop("No further label is disputed.")),
}
_READ_AHEAD, _ASKED_FOR = 2, 8


class PatchNavigator(QObject):
    changed = Signal()

    def __init__(self, session: Session, guidance: SuggestionController) -> None:
        super().__init__(session)
        self.way: QueueMode = "scan"
        self.offered: CandidatePatch | None = None
        self.ahead: list[CandidatePatch] = []
        self.waiting = False
        """The next patch is due, and the guide has not yet said which."""
        self._session, self._guidance = session, guidance
        self._passed: dict[PatchId, bool] = {}
        """Those that have been offered, and whether she answered."""
        session.study_changed.connect(lambda: self.take("scan"))
        read_ahead = one_shot(self, self._read_ahead)  # once the patch in hand has been painted
        for signal in (session.shown_changed, self.changed):
            signal.connect(lambda: read_ahead.start(1))
        session.labelled.connect(self._refill)
        guidance.measured.connect(self._refill)

    @property
    def at_offer(self) -> bool:
        """The patch on offer, and no other, is selected."""
        selected = {(self._session.scan_id, *cell) for cell in self._session.selection.cells}
        return self.offered is not None and selected == {self.offered.place}

    def take(self, way: QueueMode) -> None:
        self.way, self.offered, self.ahead, self._passed = way, None, [], {}
        self.waiting = way != "scan"
        self._session.hide_models(way != "scan")
        self._refill()
        self.changed.emit()

    def skip(self) -> None:
        """The next in the queue, without a label. It starts the queue if there is none."""
        if self.way == "scan":
            self.take("queue")
        elif not self.waiting:
            self._offer_next()
            self._refill()

    def answered(self, places: Collection[PatchId]) -> None:
        """By a key or in the gallery: they are not offered again."""
        if self.way != "scan":
            self._passed |= dict.fromkeys(places, True)

    def move_on(self) -> None:
        session, selection = self._session, self._session.selection
        if self.way != "scan":
            self._offer_next()
        elif shown := session.shown:
            last = max(selection.cells, default=selection.cell)
            if following := next((cell for cell in shown.cells if cell > last), None):
                selection.select(*following)
            elif session.settings.is_patch(len(shown.volume.frames)) and session.neighbour(1):
                session.show_neighbour(1)
            else:
                selection.choose(())

    def go_back(self, patch: CandidatePatch) -> None:
        """To a patch whose label was undone or redone. The one on offer comes again after it."""
        if self.way != "scan":
            if self.offered and self.offered.place != patch.place:
                self.ahead.insert(0, self.offered)
                self._passed.pop(self.offered.place, None)
            self.offered, self.waiting = patch, False
            self._passed[patch.place] = False
        self._session.go_to(patch.scan, patch.window)
        self.changed.emit()

    def _offer_next(self) -> None:
        self.ahead = [patch for patch in self.ahead if patch.place not in self._passed]
        self.offered = self.ahead.pop(0) if self.ahead else None
        self.waiting = self.offered is None
        if patch := self.offered:
            self._passed[patch.place] = False
            self._session.go_to(patch.scan, patch.window)
        self.changed.emit()

    def _read_ahead(self) -> None:
        session, scans = self._session, [patch.scan for patch in self.ahead[:_READ_AHEAD]]
        if (
            self.way == "scan"
            and session.settings.ready_cut
            and (following := session.neighbour(1))
        ):
            scans = [following.id]
        if not session.clinical:  # an exam reads its findings ahead
            session.prepare(scans)

    def _refill(self) -> None:
        if (way := self.way) == "scan":
            return
        (method, none_left), passed = _QUEUES[way], self._passed
        # Those that are being read stay in front, so that the next one shows at once.
        self.ahead = [patch for patch in self.ahead if patch.place not in passed]
        kept = [patch.place for patch in self.ahead[:_READ_AHEAD]]
        unanswered = [place for place, answered in passed.items() if not answered]

        def take(patches: list[CandidatePatch]) -> None:
            if passed is not self._passed:  # she has changed the way
                return
            merged = {patch.place: patch for patch in [*self.ahead[:_READ_AHEAD], *patches]}
            self.ahead = [patch for place, patch in merged.items() if place not in passed]
            if self.waiting and self.ahead:
                self._offer_next()
            elif self.waiting and (patches or kept):
                # Answered, and yet open, as when a label was cleared: the guide must pass them too.
                passed.update(dict.fromkeys((patch.place for patch in patches), False))
                self._refill()
            elif self.waiting and not (way == "doubtful" and self._guidance.measurer):
                self._stop_waiting()
                self._session.told.emit(tr(none_left))
            self._read_ahead()

        self._guidance.ask(
            "queue",
            lambda guide: guide.ask(method, _ASKED_FOR, unanswered + kept),
            take,
            self._stop_waiting,
        )

    def _stop_waiting(self) -> None:
        if self.waiting:
            self.waiting = False
            self._session.selection.choose(())
            self.changed.emit()
