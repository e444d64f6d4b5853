"""The live model's suggestions and accuracy curve, kept up to date by workers."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import SerialExecutor, one_shot
from napari_octcadx.core.loading import GridCell
from napari_octcadx.core.session import Session
from octcadx.jobs.client import ActiveLearningWorker, FeatureWorker
from octcadx.labelling.active_learner import ActiveLearner, Suggestions
from octcadx.labelling.cache import FeatureCache
from octcadx.labelling.curve import AccuracyPoint
from octcadx.language import tr

_CURVE_PAUSE_MS = 400


class SuggestionController(QObject):
    """It sleeps until a study is first labelled in, since measuring its scans takes a while."""

    advised = Signal()
    curve_changed = Signal()
    measured = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.advice: Suggestions | None = None
        self.suggestions: dict[GridCell, str] = {}
        """For the scan on show. They are never stored."""
        self.curve: list[AccuracyPoint] = []
        self.guide: ActiveLearningWorker | None = None
        self.measurer: FeatureWorker | None = None
        self._session = session
        self._latest: dict[str, object] = {}
        self._left_unmeasured: int | None = None
        self._told: set[str] = set()
        self._lane, self._measuring = (
            SerialExecutor(self, self._tell_once),
            SerialExecutor(self, self._tell_once),
        )
        self._curve_soon = one_shot(self, self._ask_for_curve)
        session.study_changed.connect(self._change_study)
        session.shown_changed.connect(self._change_scan)
        session.contents_changed.connect(self._change_contents)
        session.labelled.connect(self.wake)

    @property
    def busy(self) -> bool:
        return bool(self._lane.pending or self.measurer)

    def wake(self) -> None:
        if self.guide is None and self._session.study:
            self.guide = ActiveLearningWorker(self._session.study)
        self._refit()

    def ask[T](
        self,
        topic: str,
        question: Callable[[ActiveLearningWorker], T],
        then: Callable[[T], object],
        on_fault: Callable[[], object] = lambda: None,
    ) -> None:
        """A question that still waits when a later one on its topic comes is dropped."""
        if self.guide is None:
            self.wake()
        if (guide := self.guide) is None:
            return
        self._latest[topic] = question

        def work() -> list[T]:
            return [question(guide)] if self._latest.get(topic) is question else []

        def take(answers: list[T]) -> None:
            if self.guide is guide and answers:
                then(answers[0])

        def fail(message: str) -> None:
            if self.guide is guide:
                self._tell_once(message)
                on_fault()

        self._lane.run(work, take, fail)

    def close(self) -> None:
        for worker in (self.guide, self.measurer):
            if worker:
                worker.close()
        self.guide = self.measurer = None

    def _change_study(self) -> None:
        self.close()
        self.advice, self.curve, self._told = None, [], set()
        self.advised.emit()
        self.curve_changed.emit()
        if study := self._session.study:

            def wake_if(used: bool) -> None:
                if used and study is self._session.study:
                    self.wake()

            self._lane.run(FeatureCache(study).folder.exists, wake_if)

    def _change_scan(self) -> None:
        self.suggestions = {}
        self.advised.emit()
        self._advise()

    def _change_contents(self) -> None:
        self._left_unmeasured = None
        self._refit()

    def _refit(self) -> None:
        if self.guide:
            self._advise()
            self._curve_soon.start(_CURVE_PAUSE_MS)

    def _advise(self) -> None:
        scan = self._session.scan_id

        def take(advice: Suggestions) -> None:
            self.advice = advice
            if scan == self._session.scan_id:
                self.suggestions = {p.place[1:]: p.suggestion or "" for p in advice.suggestions}
            self.advised.emit()
            if advice.unmeasured not in (0, self._left_unmeasured) and not self.measurer:
                self._start_measuring()

        if self.guide:
            self.ask("advice", lambda guide: guide.ask(ActiveLearner.advice, scan), take)

    def _ask_for_curve(self) -> None:
        def take(curve: list[AccuracyPoint]) -> None:
            self.curve = curve
            self.curve_changed.emit()

        if self.guide:
            self.ask("curve", lambda guide: guide.ask(ActiveLearner.curve), take)

    def _start_measuring(self) -> None:
        if self._session.study:
            self.measurer = FeatureWorker(self._session.study)
            self._measure(self.measurer)

    def _measure(self, worker: FeatureWorker) -> None:
        def stop(left: int) -> None:
            worker.close()  # which frees torch's memory
            self.measurer, self._left_unmeasured = None, left

        def go_on(outcome: tuple[int, int, list[str]]) -> None:
            if self.measurer is worker:
                remaining, left_out, faults = outcome
                self._tell_once(
                    *(tr("No suggestions for {fault}", fault=fault) for fault in faults)
                )
                if remaining:
                    self._measure(worker)
                else:
                    stop(left_out)
                self._refit()
                self.measured.emit()

        def fail(message: str) -> None:
            if self.measurer is worker:
                stop(self.advice.unmeasured if self.advice else 0)
                self._tell_once(tr("There are no suggestions for now. {message}", message=message))
                self.advised.emit()

        self._measuring.run(partial(worker.stint, self._session.scan_id), go_on, fail)

    def _tell_once(self, *messages: str) -> None:
        if news := [message for message in messages if message not in self._told]:
            self._told.update(news)
            self._session.told.emit("\n".join(news))
