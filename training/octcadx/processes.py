"""Functions that start and end worker processes."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil

from octcadx.language import LANGUAGE_VARIABLE, current_language

_TORCHRUN_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "MASTER_ADDR")


def start_worker(
    *arguments: object, spare_cores: int = 0, **options: Any
) -> subprocess.Popen[bytes]:
    """Start `octcadx.jobs.worker` at a low priority. `options` are passed to `Popen`."""
    command = [sys.executable, "-m", "octcadx.jobs.worker", *map(str, arguments)]
    variables = {k: v for k, v in os.environ.items() if k not in _TORCHRUN_VARIABLES}
    if spare_cores:
        threads = str(max((psutil.cpu_count(logical=False) or 1) - spare_cores, 1))
        variables = {"OMP_NUM_THREADS": threads} | variables
    variables[LANGUAGE_VARIABLE] = current_language()
    # A file in the current folder must not shadow a library.
    options["env"] = variables | {"PYTHONSAFEPATH": "1"}
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    process = subprocess.Popen(command, creationflags=flags, **options)
    with suppress(psutil.Error):  # the window must stay responsive
        psutil.Process(process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5))
    return process


def kill_children(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
