"""The order in which patches are labelled: through the scan, or from a queue."""

from collections.abc import Iterable
from typing import Literal

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import one_shot
from napari_octcadx.core.mode import Mode
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.labelling.suggestion_controller import SuggestionController
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.labelling.patch import CandidatePatch, PatchId
from octcadx.language import tr, tr_noop

QueueMode = Literal["scan", "queue", "test", "doubtful"]
_QUEUES = {
    "queue": (ActiveLearner.queue, tr_noop("The queue has no more patches of training patients.")),
    "test": (ActiveLearner.test_queue, tr_noop("The queue has no more patches of test patients.")),
    "doubtful": (ActiveLearner.doubtful_labels, tr_noop("There are no more doubtful labels.")),
}
_PREFETCHED, _BATCH = 2, 8


class PatchNavigator(QObject):
    """Chooses the patch that comes after a label, and shows it."""

    changed = Signal()

    def __init__(self, context: StudyContext, suggestions: SuggestionController) -> None:
        super().__init__(context)
        self.mode: QueueMode = "scan"
        self.offered: CandidatePatch | None = None
        """The queue's current patch."""
        self.waiting = False
        """Whether the next patch is due, but the live model has not yet chosen it."""
        self._context, self._view, self._suggestions = context, context.view, suggestions
        self._upcoming: list[CandidatePatch] = []
        self._visited: dict[PatchId, bool] = {}
        """The patches that have been offered, and whether each was answered."""
        prefetch_timer = one_shot(self, self._prefetch, 1)  # once the current patch is drawn
        for signal in (self._view.scan_changed, self.changed):
            signal.connect(prefetch_timer.start)
        for signal in (context.labels_stored, suggestions.features_added):
            signal.connect(self._refill)

    @property
    def offer_is_selected(self) -> bool:
        """Whether the queue's current patch, and no other, is selected."""
        selected = {(self._view.scan_id, *cell) for cell in self._view.selection.cells}
        return self.offered is not None and selected == {self.offered.patch_id}

    def set_mode(self, mode: QueueMode) -> None:
        self.mode, self.offered, self._upcoming, self._visited = mode, None, [], {}
        self.waiting = mode != "scan"
        self._view.blind_test_patients(mode != "scan")
        self._suggestions.cancel("queue")
        self._refill()
        self.changed.emit()

    def skip(self) -> None:
        """Go to the queue's next patch without a label, or start the queue."""
        if self.mode == "scan":
            self.set_mode("queue")
        elif not self.waiting:
            self._offer_next()
            self._refill()

    def mark_answered(self, patches: Iterable[PatchId]) -> None:
        if self.mode != "scan":
            self._visited |= dict.fromkeys(patches, True)

    def advance(self) -> None:
        selection = self._view.selection
        if self.mode != "scan":
            self._offer_next()
        elif loaded := self._view.loaded:
            last = max(selection.cells, default=selection.cell)
            is_patch = self._view.settings.is_patch(len(loaded.volume.frames))
            if following := next((cell for cell in loaded.readable_cells if cell > last), None):
                selection.select(*following)
            elif is_patch and self._context.neighbour(1):
                self._context.show_neighbour(1)
            else:
                selection.select_cells(())

    def return_to(self, patch: CandidatePatch) -> None:
        """Show a patch whose label was undone or redone. The queue's patch follows it again."""
        if self.mode != "scan":
            if self.offered and self.offered.patch_id != patch.patch_id:
                self._upcoming.insert(0, self.offered)
                self._visited.pop(self.offered.patch_id, None)
            self.offered, self.waiting = patch, False
            self._visited[patch.patch_id] = False
        self._context.go_to(patch.scan, patch.window)
        self.changed.emit()

    def _unvisited(self, patches: Iterable[CandidatePatch]) -> list[CandidatePatch]:
        return list({p.patch_id: p for p in patches if p.patch_id not in self._visited}.values())

    def _offer_next(self) -> None:
        self._upcoming = self._unvisited(self._upcoming)
        self.offered = self._upcoming.pop(0) if self._upcoming else None
        self.waiting = self.offered is None
        if patch := self.offered:
            self._visited[patch.patch_id] = False
            self._context.go_to(patch.scan, patch.window)
        self.changed.emit()

    def _prefetch(self) -> None:
        scan_ids = [patch.scan for patch in self._upcoming[:_PREFETCHED]]
        if self.mode == "scan" and self._view.settings.ready_cut:
            scan_ids = [scan.id] if (scan := self._context.neighbour(1)) else []
        if self._view.mode is not Mode.EXAM:  # an exam prefetches its own findings
            self._context.prefetch(scan_ids)

    def _refill(self) -> None:
        if self.mode == "scan":
            return
        method, empty_message = _QUEUES[self.mode]
        self._upcoming = self._unvisited(self._upcoming)
        # The prefetched patches stay in front, so that the next one appears at once.
        kept = [patch.patch_id for patch in self._upcoming[:_PREFETCHED]]
        excluded = [place for place, answered in self._visited.items() if not answered] + kept

        def extend(patches: list[CandidatePatch]) -> None:
            self._upcoming = self._unvisited([*self._upcoming[:_PREFETCHED], *patches])
            if self.waiting and self._upcoming:
                self._offer_next()
            elif self.waiting and (patches or kept):
                # These were answered but have no label, as when it was cleared: exclude them too.
                self._visited |= dict.fromkeys((patch.patch_id for patch in patches), False)
                self._refill()
            elif self.waiting and not (self.mode == "doubtful" and self._suggestions.extracting):
                self._stop_waiting()
                self._context.notifier.tell(tr(empty_message))
            self._prefetch()

        self._suggestions.ask(
            "queue",
            lambda learner: learner.ask(method, _BATCH, excluded),
            extend,
            self._stop_waiting,
        )

    def _stop_waiting(self) -> None:
        if self.waiting:
            self.waiting = False
            self._view.selection.select_cells(())
            self.changed.emit()
