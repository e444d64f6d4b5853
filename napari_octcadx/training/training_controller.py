"""The study's runs, watched through their files, and the labels that the next would use."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import SerialExecutor, one_shot
from napari_octcadx.core.session import Session
from octcadx.language import tr
from octcadx.operations.training_worker import TrainingWorker
from octcadx.progress import ProgressUpdate
from octcadx.runs.config import RunConfig
from octcadx.splits.run_planning import queue_run
from octcadx.splits.training_set import RunTask, class_counts, training_set
from octcadx.study.runs import Run
from octcadx.study.study import Study

_BUSY_POLL_MS, _IDLE_POLL_MS = 250, 2000


@dataclass
class LossHistory:
    """What has been read of one run's progress."""

    run_id: int = 0
    position: int = 0
    step: ProgressUpdate | None = None
    # By step, so that a resumed run writes over the steps that it does again.
    losses: dict[int, float] = field(default_factory=dict)
    validation_losses: dict[int, float] = field(default_factory=dict)
    preview: bytes = b""

    def add(self, steps: list[ProgressUpdate]) -> None:
        for step in steps:
            self.step = step
            if step.loss is not None:
                self.losses[step.done] = step.loss
            if step.validation_loss is not None:
                self.validation_losses[step.done] = step.validation_loss


@dataclass(frozen=True)
class LabelCounts:
    """What there is to learn from, for one kind of work."""

    work: RunTask = "patches"
    counts: Counter[str] = field(default_factory=Counter)
    lacking: str | None = field(default_factory=lambda: tr("Counting labels…"))
    left_out: str = ""


class TrainingController(QObject):
    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.runs: list[Run] = []
        self.trace = LossHistory()
        self.stock = LabelCounts()
        self.workers: dict[int, TrainingWorker] = {}
        """Those that this window started. Only the lane changes it."""
        self._session = session
        self._work: RunTask = "patches"
        self._chosen: int | None = None
        self._watched = False
        self._lane = SerialExecutor(self, session.told.emit)
        self._poll_soon, self._recount_soon = (
            one_shot(self, self._poll),
            one_shot(self, self._recount),
        )
        session.labelled.connect(self._follow_labels)
        session.contents_changed.connect(self._recount)
        session.study_changed.connect(self._rejoin)

    @property
    def busy(self) -> bool:
        return any(not run.ended for run in self.runs)

    @property
    def run(self) -> Run | None:
        """The run on show."""
        return next((run for run in self.runs if run.id == self.trace.run_id), None)

    def prepare_for(self, work: RunTask) -> None:
        self._work = work
        self._recount()

    def set_watched(self, watched: bool) -> None:
        """Whether the counts are in sight."""
        if watched and not self._watched:
            self._recount()
        self._watched = watched

    def choose(self, run_id: int | None) -> None:
        """Show this run; with None, whichever is at the front of the queue."""
        self._chosen = run_id
        self._poll_soon.start(0)

    def start(self, config: RunConfig) -> None:
        self._launch(lambda study: queue_run(study, config))

    def resume(self) -> None:
        if run := self.run:
            self._launch(lambda study: study.runs.requeue(run))

    def cancel(self) -> None:
        if (run := self.run) and (study := self._session.study):
            worker = self.workers.get(run.id)
            work = worker.cancel if worker else partial(study.runs.cancel, run.id)
            self._lane.run(work, lambda _: self.choose(None))

    def _launch(self, queue: Callable[[Study], Run]) -> None:
        if study := self._session.study:
            workers = self.workers

            def launch() -> None:
                run = queue(study)
                workers[run.id] = TrainingWorker(study, run)

            self._lane.run(launch, lambda _: self.choose(None))

    def _rejoin(self) -> None:
        """Pick up the runs that went on while the window was closed."""
        self.runs, self.trace, self.stock, self.workers = [], LossHistory(), LabelCounts(), {}
        self.changed.emit()
        self.choose(None)

    def _poll(self) -> None:
        if (study := self._session.study) is None:
            return
        trace, chosen, workers, position = (
            self.trace,
            self._chosen,
            self.workers,
            self.trace.position,
        )

        def look() -> tuple[list[Run], LossHistory, list[ProgressUpdate], int, bytes]:
            for number in [number for number, one in workers.items() if one.poll().ended]:
                del workers[number]
            runs = study.runs.all()
            if not (run := _to_show(runs, chosen, trace.run_id)):
                return runs, trace, [], 0, b""
            same = run.id == trace.run_id
            preview = trace.preview * same
            with suppress(OSError):  # there is none yet, or on Windows it is being replaced
                preview = run.preview.read_bytes()
            return (
                runs,
                trace if same else LossHistory(run.id),
                *run.steps(position * same),
                preview,
            )

        def take(news: tuple[list[Run], LossHistory, list[ProgressUpdate], int, bytes]) -> None:
            if study is self._session.study:
                before = self.runs
                self.runs, self.trace, steps, self.trace.position, self.trace.preview = news
                self.trace.add(steps)
                if steps or self.runs != before or self.trace is not trace:
                    self.changed.emit()
                self._tell_of_ended(before)
                self._poll_soon.start(_BUSY_POLL_MS if self.busy else _IDLE_POLL_MS)

        def fail(message: str) -> None:
            self._session.told.emit(message)
            self._poll_soon.start(10 * _IDLE_POLL_MS)

        self._lane.run(look, take, fail)

    def _tell_of_ended(self, before: list[Run]) -> None:
        were_live = {run.id for run in before if not run.ended}
        for run in self.runs:
            if run.ended and run.id in were_live and run.message and run.state != "cancelled":
                self._session.told.emit(run.message)
        if any(run.state == "finished" and run not in before for run in self.runs):
            self._session.refresh()

    def _follow_labels(self) -> None:
        """Counting goes through every scan, so it waits for a pause, and for someone to need it."""
        if self._watched or self.stock.lacking:
            self._recount_soon.start(_BUSY_POLL_MS)

    def _recount(self) -> None:
        if (study := self._session.study) is None:
            return
        work = self._work

        def count() -> LabelCounts:
            chosen = training_set(study, work, only_counts=True)
            lacking = chosen.lacking(study.settings)
            counts = class_counts(chosen.labelled.values())
            return LabelCounts(
                work, counts, lacking and (chosen.left_out or lacking), chosen.left_out
            )

        def take(stock: LabelCounts) -> None:
            if study is self._session.study:
                self.stock = stock
                self.changed.emit()

        self._lane.run(count, take)


def _to_show(runs: list[Run], chosen: int | None, last_shown: int) -> Run | None:
    def claim(run: Run) -> tuple[bool, ...]:
        return run.id == chosen, run.state == "running", not run.ended, run.id == last_shown

    live_first = [run for run in runs if not run.ended] + runs[::-1]
    return max(live_first, key=claim, default=None)
