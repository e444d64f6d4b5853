"""The fine-tune in hand, watched through its files, and the labels that the next would use."""

from collections import Counter
from functools import partial

from qtpy.QtCore import QObject, QTimer, Signal

from napari_octcadx.background import Lane
from napari_octcadx.session import Session
from octcadx.jobs.workers import TrainingWorker
from octcadx.progress import Step
from octcadx.study.config import FinetuneConfig
from octcadx.study.runs import Run
from octcadx.study.study import Study
from octcadx.study.training_set import class_counts, lacking_labels, training_set

_POLL_MS = 250


class Training(QObject):
    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.busy = False
        self.run: Run | None = None
        self.step: Step | None = None
        self.losses: list[float] = []
        self.counts = Counter[str]()
        self.left_out = ""
        self.worker: TrainingWorker | None = None
        self._session = session
        self._lane = Lane(self, self._fail)
        # Counting reads every label, so it waits for a pause in the labelling.
        self._recount_soon = QTimer(self)
        self._recount_soon.setSingleShot(True)
        self._recount_soon.setInterval(_POLL_MS)
        self._recount_soon.timeout.connect(self._recount)
        session.labels_changed.connect(self._recount_soon.start)
        session.contents_changed.connect(self._recount)
        session.study_changed.connect(self._rejoin)

    @property
    def lacking(self) -> str | None:
        reason = lacking_labels(self._session.settings, self.counts)
        return reason and (self.left_out or reason)

    def start(self, config: FinetuneConfig) -> None:
        if (study := self._session.study) and not self.busy:
            self._reset(busy=True)
            self._lane.run(
                partial(TrainingWorker.start, study, config), partial(self._watch, study)
            )

    def cancel(self) -> None:
        if self.worker:
            self._lane.run(self.worker.cancel, lambda _: None)

    def _rejoin(self) -> None:
        """Pick up a run that went on while the window was closed."""
        self.counts, self.left_out = Counter(), ""
        self._reset(busy=False)
        if study := self._session.study:
            self._lane.run(study.runs.latest, partial(self._take_latest, study))

    def _take_latest(self, study: Study, run: Run | None) -> None:
        if run and not run.ended:
            self._watch(study, TrainingWorker(study, run))
        elif study is self._session.study:
            self.run = run
            self.changed.emit()

    def _watch(self, study: Study, worker: TrainingWorker) -> None:
        if study is self._session.study:
            self.busy, self.worker = True, worker
            self._poll(worker, 0)

    def _poll(self, worker: TrainingWorker, start: int) -> None:
        def look() -> tuple[Run, list[Step], int]:
            run = worker.poll()
            return run, *run.steps(start)

        def take(news: tuple[Run, list[Step], int]) -> None:
            if worker is not self.worker:
                return
            self.run, steps, position = news
            self.step = steps[-1] if steps else self.step
            self.losses += [step.loss for step in steps if step.loss is not None]
            self.busy = not self.run.ended
            self.changed.emit()
            if self.busy:
                QTimer.singleShot(_POLL_MS, self, partial(self._poll, worker, position))
                return
            if self.run.message and self.run.state != "cancelled":
                self._session.told.emit(self.run.message)
            self._session.refresh()

        self._lane.run(look, take)

    def _recount(self) -> None:
        if (study := self._session.study) is None:
            return

        def take(found: tuple[Counter[str], str]) -> None:
            if study is self._session.study:
                self.counts, self.left_out = found
                self.changed.emit()

        def count() -> tuple[Counter[str], str]:
            chosen = training_set(study)
            return class_counts(chosen.labelled.values()), chosen.left_out

        self._lane.run(count, take, self._session.told.emit)

    def _fail(self, message: str) -> None:
        self._reset(busy=False)
        self._session.told.emit(message)

    def _reset(self, busy: bool) -> None:
        self.busy, self.worker, self.run, self.step, self.losses = busy, None, None, None, []
        self.changed.emit()
