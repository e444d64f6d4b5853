"""Planning a comparison, and running it in this process or in one for each GPU.

`python -m octcadx.experiments.running FOLDER GRID` is such a process.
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
from typing import Any

from octcadx.errors import UserError
from octcadx.experiments.bench import Bench, Job
from octcadx.experiments.costing import seconds_for
from octcadx.experiments.grid import Cell, Grid, read_grid
from octcadx.experiments.results import summarise
from octcadx.progress import Progress, Step, duration, silent
from octcadx.study.study import Study

_POLL_SECONDS = 1


@dataclass(frozen=True)
class Plan:
    grid: Grid
    bench: Bench
    jobs: list[Job]
    waiting: list[Job]
    seconds: float
    """A rough guess, from timing a few steps."""
    gpus: list[str]
    workers: int
    behind: bool
    """The study has changed since the comparison took its snapshot."""

    @property
    def faults(self) -> list[str]:
        """Why runs failed. They may name files, so they are not in the results."""
        errors = ((self.bench.outcome(job) or {}).get("error") for job in self.jobs)
        return list(dict.fromkeys(filter(None, errors)))

    @property
    def summary(self) -> str:
        all_, left = (
            Counter(isinstance(x, Cell) for x in jobs) for jobs in (self.jobs, self.waiting)
        )
        words = f"Pre-trainings: {all_[False]}. Fine-tunes: {all_[True]}."
        if self.waiting:
            place = (
                f"{len(self.gpus)} GPU{'s' * (len(self.gpus) > 1)}"
                if self.gpus
                else "this computer"
            )
            words += f" Still to do: {left[False]} and {left[True]},"
            words += f" in roughly {duration(self.seconds)} on {place}."
        old = " It uses the study as it was at its start. To use today's, restart it."
        return words + old * self.behind


def plan_comparison(
    study: Study, file: str | os.PathLike[str], workers: int | None = None, restart: bool = False
) -> Plan:
    """It trains nothing. The comparison is kept in the study, under the file's name."""
    grid, bench = read_grid(Path(file)), Bench(study.folder / "comparisons" / Path(file).stem)
    jobs = jobs_of(grid)
    if bench.folder.exists() and (restart or _stale(bench, study)):
        shutil.rmtree(bench.folder)
    bench.take_snapshot(study)
    bench.forget_failures(jobs)
    waiting = [job for job in jobs if not bench.outcome(job)]
    seconds, gpus = seconds_for(waiting, bench.sides) if waiting else (0, [])
    count = workers or max(len(gpus), 1)
    return Plan(
        grid,
        bench,
        jobs,
        waiting,
        seconds / max(min(count, len(gpus)), 1),
        gpus,
        count,
        bench.is_behind(study),
    )


def run_comparison(plan: Plan, progress: Progress = silent) -> dict[str, Any]:
    """Its results, ready for JSON. If it is stopped, planning and running it again goes on."""
    bench, jobs = plan.bench, plan.jobs

    def left() -> int:
        waiting = sum(not bench.outcome(job) for job in jobs)
        progress(Step("Runs", len(jobs) - waiting, len(jobs)))
        return waiting

    with ExitStack() as stack:
        processes = [_start(stack, plan, n) for n in range(plan.workers if plan.workers > 1 else 0)]
        while left():
            if processes and all(process.poll() is not None for process in processes) and left():
                raise UserError(f"The workers stopped. Their logs are in {bench.folder}.")
            if processes or not bench.work_once(jobs, progress):
                time.sleep(_POLL_SECONDS)
    return summarise(plan.grid, bench)


def compare(
    study: Study,
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Plan and run a grid. `out` is a new folder for the report as HTML, CSV and JSON."""
    from octcadx.evaluation.document import refuse_used
    from octcadx.experiments.report import write_comparison

    if out:
        refuse_used(Path(out))
    results = run_comparison(plan_comparison(study, file), progress)
    if out:
        write_comparison(results, Path(out))
    return results


def jobs_of(grid: Grid) -> list[Job]:
    return list(dict.fromkeys(job for cell in grid.cells for job in (cell.parent, cell) if job))


def _stale(bench: Bench, study: Study) -> bool:
    """A snapshot that no run has used need not outlive a change to the study."""
    used = (bench.folder / "runs").exists() and any((bench.folder / "runs").glob("*.json"))
    return not used and (bench.folder / "data").exists() and bench.is_behind(study)


def _start(stack: ExitStack, plan: Plan, number: int) -> "subprocess.Popen[bytes]":
    variables = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // plan.workers, 1))}
    if plan.gpus:
        variables["CUDA_VISIBLE_DEVICES"] = plan.gpus[number % len(plan.gpus)]
    folder, grid = plan.bench.folder, plan.grid.model_dump_json()
    log = stack.enter_context((folder / f"worker-{number}.log").open("ab"))
    command = [sys.executable, "-P", "-m", __name__, str(folder), grid]
    process = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
    stack.enter_context(process)
    stack.callback(process.kill)  # a checkpoint is always whole
    return process


if __name__ == "__main__":
    shared, wanted = Bench(Path(sys.argv[1])), jobs_of(Grid.model_validate_json(sys.argv[2]))
    while not all(map(shared.outcome, wanted)):
        if not shared.work_once(wanted, silent):
            time.sleep(_POLL_SECONDS)
