"""Starting and ending worker processes."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

import psutil

from octcadx.language import LANGUAGE_VARIABLE, current_language

_OTHER_LAUNCHERS_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "MASTER_ADDR")


def start_worker(
    *arguments: object, spare_cores: int = 0, **options: Any
) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "octcadx.jobs.worker", *map(str, arguments)]
    variables = {k: v for k, v in os.environ.items() if k not in _OTHER_LAUNCHERS_VARIABLES}
    if spare_cores:
        threads = str(max((psutil.cpu_count(logical=False) or 1) - spare_cores, 1))
        variables = {"OMP_NUM_THREADS": threads} | variables
    variables[LANGUAGE_VARIABLE] = current_language()
    # A file in the current folder must not stand in for a library.
    options["env"] = variables | {"PYTHONSAFEPATH": "1"}
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    process = subprocess.Popen(command, creationflags=flags, **options)
    with suppress(psutil.Error):  # the window comes first
        psutil.Process(process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5))
    return process


def kill_children(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
