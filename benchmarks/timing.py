"""What the benchmarks share."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

# Before the engine has tuned it, which must not help or hinder a baseline.
_ENVIRONMENT = dict(os.environ)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def python(*arguments: object) -> str:
    """What a new process prints. A first argument `NAME.py` is one of the benchmarks."""
    first, *rest = map(str, arguments)
    first = str(Path(__file__).with_name(first)) if first.endswith(".py") else first
    command = [sys.executable, first, *rest]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=_ENVIRONMENT)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def command(*arguments: object) -> str:
    return python("-m", "octcadx", *arguments)


def print_means(title: str, runs: list[dict[str, float]]) -> None:
    """Print each figure's mean over the runs, and then its value in each run."""
    print(title)
    for name in runs[0]:
        values = [float(run[name]) for run in runs]
        each = ", ".join(f"{value:.4g}" for value in values)
        print(f"  {name}: {statistics.mean(values):.4g} ({each})", flush=True)
