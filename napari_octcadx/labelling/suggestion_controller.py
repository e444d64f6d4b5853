"""The live model's suggestions and accuracy curve."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Literal

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import LatestRequest, ignore, one_shot
from napari_octcadx.core.study_context import StudyContext
from octcadx.errors import describe_error
from octcadx.jobs.client import ActiveLearningWorker, FeatureWorker
from octcadx.labelling.active_learner import ActiveLearner, Suggestions
from octcadx.labelling.cache import FeatureCache
from octcadx.labelling.curve import AccuracyPoint
from octcadx.language import tr

Topic = Literal["suggestions", "curve", "queue", "page", "map"]
_CURVE_DELAY_MS = 400


class SuggestionController(QObject):
    """Runs the live model's worker, and the worker that extracts patch features for it.

    Extracting features is slow, so neither starts until someone labels in the study.
    """

    changed = Signal()
    features_added = Signal()

    def __init__(self, context: StudyContext) -> None:
        super().__init__(context)
        self.status: Suggestions | None = None
        """The live model's last answer, which also counts the scans that lack features."""
        self.curve: list[AccuracyPoint] = []
        self._context, self._view, jobs = context, context.view, context.jobs
        self._learner = ActiveLearningWorker(context.study)
        self._extractor: FeatureWorker | None = None
        jobs.cleanup.callback(self._learner.close)
        jobs.cleanup.callback(self._stop_extracting)
        self._requests = defaultdict[Topic, LatestRequest](partial(LatestRequest, jobs.live_model))
        self._extraction = LatestRequest(jobs.pool)
        self._started = False
        self._skipped_scans: int | None = None
        self._curve_timer = one_shot(self, self._request_curve, _CURVE_DELAY_MS)
        self._view.scan_changed.connect(self._on_scan_changed)
        context.snapshot_changed.connect(self._on_snapshot_changed)
        context.labels_stored.connect(self._start)
        jobs.live_model.run(
            FeatureCache(context.study).folder.exists, lambda used: self._start() if used else None
        )

    @property
    def extracting(self) -> bool:
        return self._extractor is not None

    @property
    def busy(self) -> bool:
        return self.extracting or bool(self._context.jobs.live_model.pending)

    def ask[T](
        self,
        topic: Topic,
        question: Callable[[ActiveLearningWorker], T],
        then: Callable[[T], object],
        on_error: Callable[[], object] = ignore,
    ) -> None:
        """Ask the live model. This replaces a question on the topic that is still waiting."""

        def fail(error: BaseException) -> None:
            self._context.tell_once(describe_error(error), error=error)
            on_error()

        if not self._started:
            self._start()
        self._requests[topic].refresh(partial(question, self._learner), then, fail)

    def cancel(self, topic: Topic) -> None:
        self._requests[topic].cancel()

    def _start(self) -> None:
        self._started = True
        self._refit()

    def _on_scan_changed(self) -> None:
        self.cancel("suggestions")
        if self._started:
            self._request_suggestions()

    def _on_snapshot_changed(self) -> None:
        self._skipped_scans = None
        self._refit()

    def _refit(self) -> None:
        if self._started:
            self._request_suggestions()
            self._curve_timer.start()

    def _request_suggestions(self) -> None:
        def show(status: Suggestions) -> None:
            self.status = status
            if status.uncached not in (0, self._skipped_scans) and not self._extractor:
                self._extractor = FeatureWorker(self._context.study)
                self._extract(self._extractor)
            self._view.set_suggestions(
                {p.patch_id[1:]: p.suggestion or "" for p in status.suggestions}
            )
            self.changed.emit()

        scan_id = self._view.scan_id
        self.ask(
            "suggestions", lambda learner: learner.ask(ActiveLearner.suggestions_for, scan_id), show
        )

    def _request_curve(self) -> None:
        def show(curve: list[AccuracyPoint]) -> None:
            self.curve = curve
            self.changed.emit()

        self.ask("curve", lambda learner: learner.ask(ActiveLearner.curve), show)

    def _extract(self, extractor: FeatureWorker) -> None:
        def advance(progress: tuple[int, int, list[str]]) -> None:
            remaining, skipped, errors = progress
            self._context.tell_once(
                *(
                    tr("Labels cannot be suggested for one scan. {reason}", reason=error)
                    for error in errors
                )
            )
            if remaining:
                self._extract(extractor)
            else:
                self._stop_extracting(skipped)
            self._refit()
            self.features_added.emit()

        def fail(error: BaseException) -> None:
            self._stop_extracting(self.status.uncached if self.status else 0)
            message = tr("There are no suggestions for now. {reason}", reason=describe_error(error))
            self._context.tell_once(message, error=error)
            self.changed.emit()

        self._extraction.request(partial(extractor.stint, self._view.scan_id), advance, fail)

    def _stop_extracting(self, skipped_scans: int = 0) -> None:
        if self._extractor:
            self._extractor.close()  # which frees torch's memory
        self._extractor, self._skipped_scans = None, skipped_scans
