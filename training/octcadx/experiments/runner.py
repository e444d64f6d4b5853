"""Plans a comparison, and runs it in this process or in a worker process for each GPU.

A worker is started as `python -m octcadx.experiments.runner FOLDER GRID_JSON PARENT_PID`.
"""

import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

import psutil

from octcadx.errors import UserError
from octcadx.experiments.directory import ExperimentDir
from octcadx.experiments.grid import ExperimentGrid, Job, PretrainingJob, Trial, read_grid
from octcadx.experiments.results import ComparisonResults
from octcadx.experiments.summary import summarise
from octcadx.experiments.tables import STALE_NOTE, skipped_note
from octcadx.experiments.time_estimate import estimate_seconds
from octcadx.files import require_empty
from octcadx.logs import use_anonymous_tracebacks
from octcadx.progress import ProgressCallback, ProgressUpdate, format_duration, no_progress
from octcadx.splits.leakage import lock_splits
from octcadx.study.history import ActionKind
from octcadx.study.study import Study

_POLL_SECONDS = 1


@dataclass(frozen=True)
class ExperimentPlan:
    """The jobs of a comparison and their estimated cost. Pass it to `run_comparison`."""

    study: Study
    grid: ExperimentGrid
    folder: Path
    """Where the comparison is kept."""
    directory: ExperimentDir
    """For a new or restarted comparison, this is a draft beside `folder` until it is run."""
    jobs: list[Job]
    waiting: list[Job]
    """The jobs that have not finished."""
    seconds: float
    """A rough estimate for the waiting jobs, from timing a few steps."""
    gpus: list[str]
    workers: int

    @property
    def is_stale(self) -> bool:
        """Whether the study's data has changed since the comparison took its snapshot."""
        return self.directory.is_stale(self.study)

    @property
    def errors(self) -> list[str]:
        """Why jobs failed. These messages may name files, so they are not in the results."""
        outcomes = map(ExperimentDir(self.folder).outcome, self.jobs)
        return list(dict.fromkeys(one["error"] for one in outcomes if one and one.get("error")))

    @property
    def summary(self) -> str:
        """A few sentences on the number of runs and the time that they will take."""
        total, waiting = (Counter(map(type, jobs)) for jobs in (self.jobs, self.waiting))
        text = f"Pre-training runs: {total[PretrainingJob]}. Fine-tuning runs: {total[Trial]}."
        if self.waiting:
            place = f"{len(self.gpus)} GPUs" if len(self.gpus) > 1 else "this computer"
            text += f" Still to do: {waiting[PretrainingJob]} and {waiting[Trial]},"
            text += f" in roughly {format_duration(self.seconds)} on {place}."
        if self.directory.left_out:
            text += f" {skipped_note(self.directory.left_out)}"
        if self.is_stale:
            text += f" {STALE_NOTE} To use the current data, restart the comparison."
        return text


def plan_comparison(
    study: Study, file: str | os.PathLike[str], workers: int | None = None, restart: bool = False
) -> ExperimentPlan:
    """List a comparison's jobs and estimate their time, without training or deleting any result.

    Args:
        file: The grid, as a TOML file. The comparison is kept in the study under this file's name.
        workers: How many jobs to run at once. By default, one for each GPU.
        restart: Plan to discard the finished jobs, and to take a new snapshot of the study.
    """
    grid, folder = read_grid(Path(file)), study.folder / "comparisons" / Path(file).name
    directory, jobs = ExperimentDir(folder), grid.jobs
    if restart or not folder.exists():
        directory = ExperimentDir(folder.with_name(f"{folder.name}.planned"))
        directory.take_snapshot(study)
    directory.forget_failures(jobs)
    waiting = [job for job in jobs if not directory.outcome(job)]
    seconds, gpus = estimate_seconds(waiting, directory.splitter) if waiting else (0, [])
    workers = workers or max(len(gpus), 1)
    seconds /= max(min(workers, len(gpus)), 1)
    return ExperimentPlan(study, grid, folder, directory, jobs, waiting, seconds, gpus, workers)


def run_comparison(
    plan: ExperimentPlan, progress: ProgressCallback = no_progress
) -> ComparisonResults:
    """Run the waiting jobs of a plan from `plan_comparison`, and return the results of all jobs.

    A job that fails raises no exception: it is counted in the results, and `plan.errors` says why.
    To continue after an interruption, plan and run the comparison again.
    """
    directory, jobs = ExperimentDir(plan.folder), plan.jobs
    if plan.directory.folder != plan.folder:
        if plan.is_stale:
            raise UserError("The study has changed since the comparison was planned. Start again.")
        lock_splits(plan.study, ActionKind.COMPARE)
        shutil.rmtree(plan.folder, ignore_errors=True)
        plan.directory.folder.rename(plan.folder)

    def remaining() -> int:
        waiting = sum(not directory.outcome(job) for job in jobs)
        progress(ProgressUpdate("Runs", len(jobs) - waiting, len(jobs)))
        return waiting

    with ExitStack() as stack:
        workers = [
            _start_worker(stack, plan, n) for n in range(plan.workers if plan.workers > 1 else 0)
        ]
        while remaining():
            if workers and all(worker.poll() is not None for worker in workers) and remaining():
                raise UserError(f"The workers stopped early. See their logs in {plan.folder}.")
            if workers or not directory.run_next_job(jobs, progress):
                time.sleep(_POLL_SECONDS)
    return summarise(plan.grid, directory, directory.is_stale(plan.study))


def compare(
    study: Study,
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = no_progress,
) -> ComparisonResults:
    """Train and test every combination in a grid of methods, backbones and label fractions.

    This calls `plan_comparison` and then `run_comparison`, so finished runs are not repeated.

    Args:
        file: The grid, as a TOML file.
        out: A new folder, to write the report into as HTML, CSV and JSON.

    Returns:
        A dict that is ready for JSON, with each run, each setting's means, and the t-tests.
    """
    from octcadx.experiments.report import write_comparison  # matplotlib is slow to import

    if out:
        require_empty(Path(out))
    results = run_comparison(plan_comparison(study, file), progress)
    if out:
        write_comparison(results, Path(out))
    return results


def _start_worker(stack: ExitStack, plan: ExperimentPlan, number: int) -> subprocess.Popen[bytes]:
    variables = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // plan.workers, 1))}
    if plan.gpus:
        variables["CUDA_VISIBLE_DEVICES"] = plan.gpus[number % len(plan.gpus)]
    folder, grid = plan.folder, plan.grid.model_dump_json()
    log = stack.enter_context((folder / f"worker-{number}.log").open("ab"))
    command = [sys.executable, "-P", "-m", __name__, str(folder), grid, str(os.getpid())]
    process = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
    stack.enter_context(process)
    stack.callback(process.kill)  # safe, since checkpoints are written atomically
    return process


def _exit_with(parent: psutil.Process) -> None:
    parent.wait()
    os._exit(1)


def _work(directory: ExperimentDir, jobs: list[Job]) -> None:
    while not all(map(directory.outcome, jobs)):
        if not directory.run_next_job(jobs, no_progress):
            time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    use_anonymous_tracebacks()
    Thread(target=_exit_with, args=[psutil.Process(int(sys.argv[3]))], daemon=True).start()
    _work(ExperimentDir(Path(sys.argv[1])), ExperimentGrid.model_validate_json(sys.argv[2]).jobs)
