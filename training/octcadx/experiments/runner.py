"""Planning a comparison, and running it in this process or in one for each GPU.

`python -m octcadx.experiments.running FOLDER GRID PARENT` is such a process.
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
from typing import Any

import psutil

from octcadx.errors import UserError
from octcadx.experiments.directory import ExperimentDir, Job
from octcadx.experiments.grid import ExperimentGrid, Trial, read_grid
from octcadx.experiments.results import summarise
from octcadx.experiments.tables import left_out
from octcadx.experiments.time_estimate import seconds_for
from octcadx.files import require_empty
from octcadx.logs import log_no_messages
from octcadx.progress import ProgressCallback, ProgressUpdate, format_duration, no_progress
from octcadx.splits.leakage import lock_splits
from octcadx.study.history import ActionKind
from octcadx.study.study import Study

_POLL_SECONDS = 1


@dataclass(frozen=True)
class ExperimentPlan:
    study: Study
    grid: ExperimentGrid
    home: Path
    bench: ExperimentDir
    """Beside its home, until a new comparison is run."""
    jobs: list[Job]
    waiting: list[Job]
    seconds: float
    """A rough guess, from timing a few steps."""
    gpus: list[str]
    workers: int

    @property
    def behind(self) -> bool:
        """The study has changed since the comparison took its snapshot."""
        return self.bench.is_behind(self.study)

    @property
    def faults(self) -> list[str]:
        """Why runs failed. They may name files, so they are not in the results."""
        errors = ((ExperimentDir(self.home).outcome(job) or {}).get("error") for job in self.jobs)
        return list(dict.fromkeys(filter(None, errors)))

    @property
    def summary(self) -> str:
        all_, left = (
            Counter(isinstance(x, Trial) for x in jobs) for jobs in (self.jobs, self.waiting)
        )
        words = f"Pre-trainings: {all_[False]}. Fine-tunes: {all_[True]}."
        if self.waiting:
            place = f"{len(self.gpus)} GPUs" if len(self.gpus) > 1 else "this computer"
            words += f" Still to do: {left[False]} and {left[True]},"
            words += f" in roughly {format_duration(self.seconds)} on {place}."
        if self.bench.left_out:
            words += f" {left_out(self.bench.left_out)}"
        old = " It uses the study as it was at its start. To use today's, restart it."
        return words + old * self.behind


def plan_comparison(
    study: Study, file: str | os.PathLike[str], workers: int | None = None, restart: bool = False
) -> ExperimentPlan:
    """It trains nothing, and drops nothing. The comparison is kept under the file's name."""
    grid, home = read_grid(Path(file)), study.folder / "comparisons" / Path(file).name
    bench, jobs = ExperimentDir(home), jobs_of(grid)
    if restart or not home.exists():
        bench = ExperimentDir(home.with_name(f"{home.name}.planned"))
        bench.take_snapshot(study)
    bench.forget_failures(jobs)
    waiting = [job for job in jobs if not bench.outcome(job)]
    seconds, gpus = seconds_for(waiting, bench.sides) if waiting else (0, [])
    count = workers or max(len(gpus), 1)
    seconds /= max(min(count, len(gpus)), 1)
    return ExperimentPlan(study, grid, home, bench, jobs, waiting, seconds, gpus, count)


def run_comparison(
    plan: ExperimentPlan, progress: ProgressCallback = no_progress
) -> dict[str, Any]:
    """Its results, ready for JSON. If it is stopped, planning and running it again goes on."""
    bench, jobs = ExperimentDir(plan.home), plan.jobs
    if plan.bench.folder != plan.home:
        if plan.bench.is_behind(plan.study):
            raise UserError("The study has changed since this was planned. Start it again.")
        lock_splits(plan.study, ActionKind.COMPARE)
        shutil.rmtree(plan.home, ignore_errors=True)
        plan.bench.folder.rename(plan.home)

    def left() -> int:
        waiting = sum(not bench.outcome(job) for job in jobs)
        progress(ProgressUpdate("Runs", len(jobs) - waiting, len(jobs)))
        return waiting

    with ExitStack() as stack:
        processes = [_start(stack, plan, n) for n in range(plan.workers if plan.workers > 1 else 0)]
        while left():
            if processes and all(process.poll() is not None for process in processes) and left():
                raise UserError(f"The workers stopped. Their logs are in {bench.folder}.")
            if processes or not bench.work_once(jobs, progress):
                time.sleep(_POLL_SECONDS)
    return summarise(plan.grid, bench) | {"behind": bench.is_behind(plan.study)}


def compare(
    study: Study,
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = no_progress,
) -> dict[str, Any]:
    """Plan and run a grid. `out` is a new folder for the report as HTML, CSV and JSON."""
    from octcadx.experiments.report import write_comparison  # matplotlib is slow to import

    if out:
        require_empty(Path(out))
    results = run_comparison(plan_comparison(study, file), progress)
    if out:
        write_comparison(results, Path(out))
    return results


def jobs_of(grid: ExperimentGrid) -> list[Job]:
    return list(dict.fromkeys(job for cell in grid.cells for job in (cell.parent, cell) if job))


def _start(stack: ExitStack, plan: ExperimentPlan, number: int) -> subprocess.Popen[bytes]:
    variables = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // plan.workers, 1))}
    if plan.gpus:
        variables["CUDA_VISIBLE_DEVICES"] = plan.gpus[number % len(plan.gpus)]
    folder, grid = plan.home, plan.grid.model_dump_json()
    log = stack.enter_context((folder / f"worker-{number}.log").open("ab"))
    command = [sys.executable, "-P", "-m", __name__, str(folder), grid, str(os.getpid())]
    process = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
    stack.enter_context(process)
    stack.callback(process.kill)  # a checkpoint is always whole
    return process


def _end_with(parent: psutil.Process) -> None:
    parent.wait()
    os._exit(1)


if __name__ == "__main__":
    log_no_messages()
    Thread(target=_end_with, args=[psutil.Process(int(sys.argv[3]))], daemon=True).start()
    shared, wanted = (
        ExperimentDir(Path(sys.argv[1])),
        jobs_of(ExperimentGrid.model_validate_json(sys.argv[2])),
    )
    while not all(map(shared.outcome, wanted)):
        if not shared.work_once(wanted, no_progress):
            time.sleep(_POLL_SECONDS)
