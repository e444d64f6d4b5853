"""Queueing training runs, and following their progress."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import LatestRequest, ignore, one_shot
from napari_octcadx.core.mode import Mode
from napari_octcadx.core.study_context import StudyContext
from octcadx.jobs.client import Hardware
from octcadx.language import tr
from octcadx.operations.run_queue import queue_run
from octcadx.operations.training_worker import TrainingWorker
from octcadx.progress import ProgressUpdate
from octcadx.runs.config import FinetuneConfig, RunConfig
from octcadx.splits.training_set import RunTask, class_counts, training_set
from octcadx.study.runs import Run

_BUSY_POLL_MS, _IDLE_POLL_MS, _RETRY_MS = 250, 2000, 20_000


@dataclass(frozen=True)
class RunProgress:
    """What has been read so far from one run's progress file."""

    run_id: int = 0
    file_position: int = 0
    last_update: ProgressUpdate | None = None
    # By step, so that a resumed run overwrites the steps that it repeats.
    losses: dict[int, float] = field(default_factory=dict)
    validation_losses: dict[int, float] = field(default_factory=dict)
    preview: bytes = b""

    def continued(self, run: Run) -> RunProgress:
        """With what the run has written since; or from its start, if it is another run."""
        progress = self if run.id == self.run_id else RunProgress(run.id)
        updates, position = run.steps(progress.file_position)
        with suppress(OSError):  # there is none yet, or on Windows it is being replaced
            progress = replace(progress, preview=run.preview.read_bytes())
        if not updates:
            return progress
        losses = {u.done: u.loss for u in updates if u.loss is not None}
        validation = {u.done: u.validation_loss for u in updates if u.validation_loss is not None}
        return replace(
            progress,
            file_position=position,
            last_update=updates[-1],
            losses=progress.losses | losses,
            validation_losses=progress.validation_losses | validation,
        )


@dataclass(frozen=True)
class TrainingDataCounts:
    """How much training data the study has for one task."""

    task: RunTask = "patches"
    by_class: Counter[str] = field(default_factory=Counter)
    missing: str | None = field(default_factory=lambda: tr("Counting labels…"))
    """Why a run cannot start yet."""
    excluded: str = ""
    """A note on the data that will not be used."""


class TrainingController(QObject):
    """Starts and cancels runs, and polls their files. Runs go on after the study is closed."""

    changed = Signal()

    def __init__(self, context: StudyContext) -> None:
        super().__init__(context)
        self.runs: list[Run] = []
        self.progress = RunProgress()
        self.counts = TrainingDataCounts()
        self.hardware: Hardware | None = None
        self.accurate_seconds: float | None = None
        """How long the accurate recipe would take. None until `estimate_accurate` has an answer."""
        self.workers: dict[int, TrainingWorker] = {}
        """By run id, the workers that this window started. Only the executor changes it."""
        self._context, self._study, self._executor = context, context.study, context.jobs.runs
        self._task: RunTask = "patches"
        self._selected: int | None = None
        self._poll_request, self._count_request = (
            LatestRequest(self._executor),
            LatestRequest(self._executor),
        )
        self._hardware_request = LatestRequest(context.jobs.pool)
        self._estimate_request = LatestRequest(context.jobs.pool)
        self._estimated_for: Counter[str] | None = None
        self._poll_timer = one_shot(self, self._poll)
        self._count_timer = one_shot(self, self._count, _BUSY_POLL_MS)
        context.labels_stored.connect(self._on_labels_stored)
        context.snapshot_changed.connect(self._count)
        context.view.mode_changed.connect(self._on_mode_changed)
        self.select(None)

    @property
    def busy(self) -> bool:
        return any(not run.ended for run in self.runs)

    @property
    def run(self) -> Run | None:
        """The run whose progress is shown."""
        return next((run for run in self.runs if run.id == self.progress.run_id), None)

    def set_task(self, task: RunTask) -> None:
        self._task = task
        self._count_request.cancel()
        self._count()

    def estimate_accurate(self) -> None:
        """Ask the worker to time the accurate recipe, unless it has done so for these labels."""

        def show(seconds: float) -> None:
            self.accurate_seconds = seconds
            self.changed.emit()

        # A run in progress would slow the measurement down.
        if not (self.counts.missing or self.busy or self.counts.by_class == self._estimated_for):
            self._estimated_for, config = self.counts.by_class, FinetuneConfig(recipe="accurate")
            work = partial(self._context.scorer.fine_tuning_seconds, config)
            self._estimate_request.refresh(work, show, ignore)

    def select(self, run_id: int | None) -> None:
        """Show this run; or with None, whichever is at the front of the queue."""
        self._selected = run_id
        self._poll_timer.start(0)

    def start(self, config: RunConfig) -> None:
        self._launch(partial(queue_run, self._study, config))

    def resume(self) -> None:
        if run := self.run:
            self._launch(partial(self._study.runs.requeue, run))

    def cancel(self) -> None:
        if run := self.run:
            worker = self.workers.get(run.id)
            cancel = worker.cancel if worker else partial(self._study.runs.cancel, run.id)
            self._executor.run(cancel, lambda _: self.select(None))

    def _launch(self, enqueue: Callable[[], Run]) -> None:
        def launch() -> None:
            run = enqueue()
            self.workers[run.id] = TrainingWorker(self._study, run)

        self._executor.run(launch, lambda _: self.select(None))

    def _poll(self) -> None:
        def read() -> tuple[list[Run], RunProgress]:
            for run_id in [n for n, worker in self.workers.items() if worker.poll().ended]:
                del self.workers[run_id]
            runs, progress = self._study.runs.all(), self.progress
            run = _run_to_show(runs, self._selected, progress.run_id)
            return runs, progress.continued(run) if run else progress

        def fail(error: BaseException) -> None:
            self._context.notifier.report(error)
            self._poll_timer.start(_RETRY_MS)

        self._poll_request.refresh(read, lambda result: self._show_runs(*result), fail)

    def _show_runs(self, runs: list[Run], progress: RunProgress) -> None:
        before = self.runs
        if (runs, progress) != (before, self.progress):
            self.runs, self.progress = runs, progress
            self.changed.emit()
        were_live = {run.id for run in before if not run.ended}
        for run in runs:
            if run.ended and run.id in were_live and run.message and run.state != "cancelled":
                self._context.notifier.tell(run.message)
        if any(run.state == "finished" and run not in before for run in runs):
            self._context.refresh()
        self._poll_timer.start(_BUSY_POLL_MS if self.busy else _IDLE_POLL_MS)

    def _on_mode_changed(self) -> None:
        def show(hardware: Hardware) -> None:
            self.hardware = hardware
            self.changed.emit()

        if self._context.view.mode is Mode.TRAIN:
            self._count()
            if self.hardware is None:  # only torch knows, and torch lives in the worker
                self._hardware_request.refresh(self._context.scorer.hardware, show, ignore)

    def _on_labels_stored(self) -> None:
        """Counting goes through every scan, so it waits for a pause, and for a reason."""
        if self._context.view.mode is Mode.TRAIN or self.counts.missing:
            self._count_timer.start()

    def _count(self) -> None:
        def count(task: RunTask) -> TrainingDataCounts:
            data = training_set(self._study, task, only_counts=True)
            missing = data.missing_data(self._study.settings)
            by_class = class_counts(data.labelled.values())
            return TrainingDataCounts(
                task, by_class, missing and (data.left_out or missing), data.left_out
            )

        def show(counts: TrainingDataCounts) -> None:
            self.counts = counts
            self.changed.emit()

        self._count_request.refresh(partial(count, self._task), show)


def _run_to_show(runs: list[Run], selected: int | None, last_shown: int) -> Run | None:
    def priority(run: Run) -> tuple[bool, ...]:
        return run.id == selected, run.state == "running", not run.ended, run.id == last_shown

    live_first = [run for run in runs if not run.ended] + runs[::-1]
    return max(live_first, key=priority, default=None)
