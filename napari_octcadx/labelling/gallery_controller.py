"""A page of patches to compare or to label at a stroke, and the map of all patches."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import one_shot
from napari_octcadx.core.session import Session
from napari_octcadx.labelling.label_controller import LabelController
from napari_octcadx.labelling.suggestion_controller import SuggestionController
from napari_octcadx.viewer import layer_data
from octcadx.jobs.client import ActiveLearningWorker
from octcadx.labelling.active_learner import ActiveLearner, MapPoint
from octcadx.labelling.cache import FeatureCache
from octcadx.labelling.patch import CandidatePatch, PatchId
from octcadx.language import tr
from octcadx.study.labels import LabelChange

GalleryView = Literal["like", "suggested", "lasso", "atlas", "doubtful"]
GLANCE_SECONDS = 0.4
"""A page cannot be accepted sooner, or a key pressed twice would accept one unseen."""
_PAGE_PAUSE_MS, _MAP_PAUSE_MS = 150, 700


class Thumbnail(NamedTuple):
    patch: CandidatePatch
    pixels: NDArray[np.uint8]


class GalleryController(QObject):
    """A page that can be accepted changes only when she asks, never under her hand."""

    opened_changed = Signal()
    changed = Signal()
    map_changed = Signal()

    def __init__(
        self, session: Session, guidance: SuggestionController, labelling: LabelController
    ) -> None:
        super().__init__(session)
        self.opened = False
        self.kind: GalleryView = "like"
        self.suggested = ""
        """The class whose suggestions are on show, if that is the kind."""
        self.answer = ""
        """What accepting labels the page as."""
        self.page: list[Thumbnail] | None = None
        """None while it is on its way."""
        self.in_hand: Thumbnail | None = None
        self.lasso: list[tuple[float, float]] = []
        self.dots: list[MapPoint] = []
        self.capacity: Callable[[], int] = lambda: 12
        self._session, self._guidance, self._labelling = session, guidance, labelling
        self._passed: list[PatchId] = []
        self._opened_from_page: PatchId | None = None
        self._clicked: dict[PatchId, bool] = {}
        self._asked, self._arrived = object(), 0.0
        self._fetch_soon, self._map_soon = one_shot(self, self._fetch), one_shot(self, self._map)
        self._like_soon = one_shot(self, lambda: self.show("like"))
        session.study_changed.connect(lambda: self.set_opened(False))
        for signal in (session.selection.changed, session.shown_changed):
            signal.connect(self._follow_hand)
        for signal in (session.labelled, guidance.measured):
            signal.connect(self._follow_study)

    @property
    def labels(self) -> bool:
        return self.kind in ("like", "suggested", "lasso")

    @property
    def takes_keys(self) -> bool:
        return self.opened and self.labels and self.page != [] and not self._session.blind

    @property
    def shown(self) -> list[Thumbnail]:
        if self.page and self.in_hand and self.kind in ("like", "atlas"):
            return [self.in_hand, *self.page]
        return self.page or []

    @property
    def chosen(self) -> list[CandidatePatch]:
        return [patch for patch, _ in self.shown if self.is_selected(patch)]

    @property
    def measuring(self) -> bool:
        return self._guidance.measurer is not None

    def is_selected(self, patch: CandidatePatch) -> bool:
        """What may be a lesion is swept up with a low-risk page only if she clicks it."""
        risky = self._session.settings.is_high_risk
        suspect = risky(patch.suggestion or "") and not risky(self.answer)
        return self.labels and not patch.label and self._clicked.get(patch.place, not suspect)

    def toggle(self) -> None:
        self.set_opened(not self.opened)

    def set_opened(self, opened: bool) -> None:
        if opened != self.opened and (self._session.study or not opened):
            self.opened, self.dots, self._asked = opened, [], object()
            self.opened_changed.emit()
            if opened:
                self.show("atlas" if self._session.blind else "like")
                self._map()

    def show(self, kind: GalleryView, suggested: str = "") -> None:
        self.kind, self.suggested, self.answer = kind, suggested, suggested
        self._passed, self.page = [], None
        self._like_soon.stop()
        self.lasso = self.lasso if kind == "lasso" else []
        self.in_hand = self._hand()
        self._fetch()
        self.map_changed.emit()

    def show_inside(self, lasso: list[tuple[float, float]]) -> None:
        self.lasso = lasso
        self.show("lasso")

    def press(self, answer: str) -> None:
        """A class key. With a page to label in sight, it must not land on another patch."""
        if self.takes_keys:
            self.choose_answer(answer)
        else:
            self._labelling.label(answer)

    def choose_answer(self, answer: str) -> None:
        self.answer = answer
        self.changed.emit()

    def toggle_patch(self, patch: CandidatePatch) -> None:
        self._clicked[patch.place] = not self.is_selected(patch)
        self.changed.emit()

    def open_patch(self, patch: CandidatePatch) -> None:
        self._opened_from_page = patch.place
        self._session.go_to(patch.scan, patch.window)

    def accept(self) -> None:
        """Label the selected patches as one gesture, and turn the page."""
        seen = time.monotonic() - self._arrived >= GLANCE_SECONDS
        if not (self.opened and self.labels and self.page and seen):
            return
        places = [patch.place for patch in self.chosen]
        answers = [LabelChange(patch.scan, patch.window, self.answer) for patch in self.chosen]
        if answers and not self.answer:
            self._session.told.emit(tr("Choose the class to label the gallery's patches as."))
            return
        self._passed += [patch.place for patch, _ in self.page if not self.is_selected(patch)]
        hand, route = self.in_hand, self._labelling.route
        with_hand = hand is not None and self.kind == "like" and hand.patch in self.chosen
        self.page = None
        self.changed.emit()
        self._labelling.store(answers, "accepted", self._fetch)
        if hand and with_hand:
            self.in_hand = hand._replace(patch=hand.patch._replace(label=self.answer))
        if route.offered and route.offered.place in places:
            route.move_on()

    def _hand(self) -> Thumbnail | None:
        session, shown = self._session, self._session.shown
        if shown is None:
            return None
        label, window = session.labels.get(session.cell), shown.grid.window(*session.cell)
        place, suggestion = (session.scan_id or 0, *session.cell), self._guidance.suggestions
        patch = CandidatePatch(place, window, label and label.answer, suggestion.get(session.cell))
        return Thumbnail(patch, layer_data.thumbnail(shown.volume.frames, window))

    def _fetch(self) -> None:
        if not (self.opened and (study := self._session.study)):
            return
        if self.kind == "atlas":
            self.in_hand = self._hand()
        question, scans = self._question(), self._session.contents.by_id
        asked = self._asked = object()
        self.page, self._clicked = self.page if self.kind == "atlas" else None, {}
        self.changed.emit()

        def fetch(guide: ActiveLearningWorker) -> list[Thumbnail]:
            cache, known = FeatureCache(study), [p for p in question(guide) if p.scan in scans]
            found = ((p, cache.thumbnail(scans[p.scan].digest, p.window)) for p in known)
            return [Thumbnail(patch, pixels) for patch, pixels in found if pixels is not None]

        def take(page: list[Thumbnail]) -> None:
            if asked is self._asked:
                self.page, self._arrived = page, time.monotonic()
                self.answer = self.answer or self._likeliest()
                self.changed.emit()

        self._guidance.ask("page", fetch, take, lambda: take([]))

    def _question(self) -> Callable[[ActiveLearningWorker], list[CandidatePatch]]:
        count, passed, lasso, name = self.capacity(), list(self._passed), self.lasso, self.suggested
        place = self.in_hand.patch.place if self.in_hand else (0, 0, 0)
        each = max((count - 1) // len(self._session.settings.classes), 1)
        questions: dict[GalleryView, Callable[[ActiveLearningWorker], list[CandidatePatch]]] = {
            "like": lambda guide: guide.ask(ActiveLearner.like, place, count - 1, passed),
            "suggested": lambda guide: guide.ask(ActiveLearner.suggested_as, name, count, passed),
            "lasso": lambda guide: guide.ask(ActiveLearner.within, lasso, count, passed),
            "atlas": lambda guide: guide.ask(ActiveLearner.atlas, place, each),
            "doubtful": lambda guide: guide.ask(ActiveLearner.doubtful, count),
        }
        return questions[self.kind]

    def _likeliest(self) -> str:
        own = self.in_hand.patch.label if self.in_hand and self.kind == "like" else None
        if own in self._session.settings.classes:
            return own or ""
        votes = Counter(patch.suggestion for patch, _ in self.page or () if patch.suggestion)
        return votes.most_common(1)[0][0] if votes else ""

    def _map(self) -> None:
        def take(dots: list[MapPoint]) -> None:
            self.dots = dots
            self.map_changed.emit()

        if self.opened:
            self._guidance.ask("map", lambda guide: guide.ask(ActiveLearner.map), take)

    def _follow_hand(self) -> None:
        place = self._session.scan_id, *self._session.cell
        if self.opened and self.kind == "atlas":
            self._fetch_soon.start(_PAGE_PAUSE_MS)
        elif self.opened and self.kind == "like" and place != self._opened_from_page:
            # Her labels for the new patch are read meanwhile.
            self.page, self._asked = None, object()
            self._like_soon.start(_PAGE_PAUSE_MS)
            self.changed.emit()

    def _follow_study(self) -> None:
        if self.opened:
            self._map_soon.start(_MAP_PAUSE_MS)
            if not self.labels or self.page == []:
                self._fetch_soon.start(_PAGE_PAUSE_MS)
