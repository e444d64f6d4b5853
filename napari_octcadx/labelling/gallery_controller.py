"""The gallery: a page of patches to compare or to label at once, and the map of all patches."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import one_shot
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.labelling.label_controller import LabelController
from napari_octcadx.labelling.suggestion_controller import SuggestionController
from octcadx.imaging.thumbnails import crop_thumbnail, strip_thumbnail
from octcadx.jobs.client import ActiveLearningWorker
from octcadx.labelling.active_learner import ActiveLearner, MapPoint
from octcadx.labelling.cache import FeatureCache
from octcadx.labelling.patch import CandidatePatch, PatchId
from octcadx.language import tr
from octcadx.study.labels import LabelChange

PageKind = Literal["similar", "suggested", "lasso", "atlas", "doubtful"]
MIN_VIEWING_SECONDS = 0.4
"""A page cannot be accepted sooner, or a key pressed twice would accept one unseen."""
_PAGE_DELAY_MS, _MAP_DELAY_MS = 150, 700
_PageQuery = Callable[[ActiveLearningWorker], list[CandidatePatch]]


class Thumbnail(NamedTuple):
    """A patch in the gallery, with its small picture."""

    patch: CandidatePatch
    pixels: NDArray[np.uint8]


class GalleryController(QObject):
    """Holds the gallery's page. A page that can be accepted changes only when the user asks."""

    toggled = Signal()
    changed = Signal()
    map_changed = Signal()

    def __init__(
        self, context: StudyContext, suggestions: SuggestionController, labelling: LabelController
    ) -> None:
        super().__init__(context)
        self.settings = context.study.settings
        self.is_open = False
        self.kind: PageKind = "similar"
        self.suggested_class = ""
        """The class of a page of suggestions."""
        self.answer = ""
        """The label that accepting the page gives."""
        self.page: list[Thumbnail] | None = None
        """None while the page is loading."""
        self.current: Thumbnail | None = None
        """The patch that is selected in the scan."""
        self.lasso: list[tuple[float, float]] = []
        self.points: list[MapPoint] = []
        self.page_size: Callable[[], int] = lambda: 12
        self._context, self._view = context, context.view
        self._suggestions, self._labelling = suggestions, labelling
        self._rejected: list[PatchId] = []
        self._opened_from_page: PatchId | None = None
        self._clicked: dict[PatchId, bool] = {}
        self._shown_at = 0.0
        self._page_timer = one_shot(self, self._request_page, _PAGE_DELAY_MS)
        self._similar_timer = one_shot(self, lambda: self.show("similar"), _PAGE_DELAY_MS)
        self._map_timer = one_shot(self, self._request_map, _MAP_DELAY_MS)
        for signal in (self._view.selection.changed, self._view.scan_changed):
            signal.connect(self._on_patch_changed)
        for signal in (context.labels_stored, suggestions.features_added):
            signal.connect(self._on_model_changed)

    @property
    def can_label(self) -> bool:
        return self.kind in ("similar", "suggested", "lasso")

    @property
    def takes_class_keys(self) -> bool:
        """With a page to label in view, a class key must not land on a patch of the scan."""
        return self.is_open and self.can_label and self.page != [] and not self._view.blind

    @property
    def thumbnails(self) -> list[Thumbnail]:
        if self.page and self.current and self.kind in ("similar", "atlas"):
            return [self.current, *self.page]
        return self.page or []

    @property
    def selected(self) -> list[CandidatePatch]:
        return [patch for patch, _ in self.thumbnails if self.is_selected(patch)]

    @property
    def extracting(self) -> bool:
        return self._suggestions.extracting

    def is_selected(self, patch: CandidatePatch) -> bool:
        """A possible lesion joins a low-risk page only if the user clicks it."""
        is_high_risk = self.settings.is_high_risk
        suspect = is_high_risk(patch.suggestion or "") and not is_high_risk(self.answer)
        return self.can_label and not patch.label and self._clicked.get(patch.patch_id, not suspect)

    def toggle(self) -> None:
        self.set_open(not self.is_open)

    def set_open(self, is_open: bool) -> None:
        if is_open != self.is_open:
            self.is_open, self.points = is_open, []
            self._suggestions.cancel("page")
            self.toggled.emit()
            if is_open:
                self.show("atlas" if self._view.blind else "similar")
                self._request_map()

    def show(self, kind: PageKind, suggested_class: str = "") -> None:
        self.kind, self.suggested_class, self.answer = kind, suggested_class, suggested_class
        self._rejected, self.page = [], None
        self._similar_timer.stop()
        self.lasso = self.lasso if kind == "lasso" else []
        self.current = self._current_thumbnail()
        self._request_page()
        self.map_changed.emit()

    def show_lasso(self, lasso: list[tuple[float, float]]) -> None:
        self.lasso = lasso
        self.show("lasso")

    def set_answer(self, answer: str) -> None:
        self.answer = answer
        self.changed.emit()

    def toggle_patch(self, patch: CandidatePatch) -> None:
        self._clicked[patch.patch_id] = not self.is_selected(patch)
        self.changed.emit()

    def open_patch(self, patch: CandidatePatch) -> None:
        self._opened_from_page = patch.patch_id
        self._context.go_to(patch.scan, patch.window)

    def accept(self) -> None:
        """Label the selected patches as one gesture, and turn the page."""
        was_seen = time.monotonic() - self._shown_at >= MIN_VIEWING_SECONDS
        if not (self.is_open and self.can_label and self.page and was_seen):
            return
        selected, current, navigator = self.selected, self.current, self._labelling.navigator
        if selected and not self.answer:
            self._context.notifier.tell(tr("First choose a class for the selected patches."))
            return
        self._rejected += [patch.patch_id for patch, _ in self.page if not self.is_selected(patch)]
        self.page = None
        self.changed.emit()
        changes = [LabelChange(patch.scan, patch.window, self.answer) for patch in selected]
        self._labelling.store(changes, "accepted", self._request_page)
        if current and self.kind == "similar" and current.patch in selected:
            self.current = current._replace(patch=current.patch._replace(label=self.answer))
        if navigator.offered and navigator.offered.patch_id in [
            patch.patch_id for patch in selected
        ]:
            navigator.advance()

    def _current_thumbnail(self) -> Thumbnail | None:
        view = self._view
        if view.loaded is None:
            return None
        label, window = view.labels.get(view.cell), view.loaded.grid.window(*view.cell)
        place, suggestion = (view.scan_id or 0, *view.cell), view.suggestions.get(view.cell)
        frame, top, left, height, width = window
        strip = strip_thumbnail(view.loaded.volume.frames[frame, top : top + height], width)
        patch = CandidatePatch(place, window, label and label.answer, suggestion)
        return Thumbnail(patch, crop_thumbnail(strip, left, width))

    def _request_page(self) -> None:
        if not self.is_open:
            return
        if self.kind == "atlas":
            self.current = self._current_thumbnail()
        else:
            self.page = None
        self._clicked = {}
        self.changed.emit()
        query, scans = self._page_query(), self._context.snapshot.scans_by_id

        def load(learner: ActiveLearningWorker) -> list[Thumbnail]:
            cache = FeatureCache(self._context.study)
            known = [patch for patch in query(learner) if patch.scan in scans]
            found = ((p, cache.thumbnail(scans[p.scan].digest, p.window)) for p in known)
            return [Thumbnail(patch, pixels) for patch, pixels in found if pixels is not None]

        def show(page: list[Thumbnail]) -> None:
            self.page, self._shown_at = page, time.monotonic()
            self.answer = self.answer or self._likeliest_class()
            self.changed.emit()

        self._suggestions.cancel("page")
        self._suggestions.ask("page", load, show, lambda: show([]))

    def _page_query(self) -> _PageQuery:
        count, skip = self.page_size(), list(self._rejected)
        lasso, name = self.lasso, self.suggested_class
        place = self.current.patch.patch_id if self.current else (0, 0, 0)
        per_class = max((count - 1) // len(self.settings.classes), 1)
        queries: dict[PageKind, _PageQuery] = {
            "similar": lambda learner: learner.ask(
                ActiveLearner.similar_to, place, count - 1, skip
            ),
            "suggested": lambda learner: learner.ask(ActiveLearner.suggested_as, name, count, skip),
            "lasso": lambda learner: learner.ask(ActiveLearner.inside_lasso, lasso, count, skip),
            "atlas": lambda learner: learner.ask(ActiveLearner.atlas, place, per_class),
            "doubtful": lambda learner: learner.ask(ActiveLearner.doubtful_labels, count),
        }
        return queries[self.kind]

    def _likeliest_class(self) -> str:
        label = self.current.patch.label if self.current and self.kind == "similar" else None
        if label and label in self.settings.classes:
            return label
        votes = Counter(patch.suggestion for patch, _ in self.page or () if patch.suggestion)
        return votes.most_common(1)[0][0] if votes else ""

    def _request_map(self) -> None:
        def show(points: list[MapPoint]) -> None:
            self.points = points
            self.map_changed.emit()

        if self.is_open:
            self._suggestions.ask("map", lambda learner: learner.ask(ActiveLearner.map), show)

    def _on_patch_changed(self) -> None:
        place = self._view.scan_id, *self._view.cell
        if self.is_open and self.kind == "atlas":
            self._page_timer.start()
        elif self.is_open and self.kind == "similar" and place != self._opened_from_page:
            self.page = None
            self._suggestions.cancel("page")
            self._similar_timer.start()
            self.changed.emit()

    def _on_model_changed(self) -> None:
        if self.is_open:
            self._map_timer.start()
            if not self.can_label or self.page == []:
                self._page_timer.start()
