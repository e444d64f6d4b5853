"""Starts commands quickly, by forking a process that has already loaded torch."""

import atexit
import multiprocessing
import os
import runpy
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from octcadx.study.recovery import mirroring

FORKS = sys.platform == "linux"
CONTEXT = multiprocessing.get_context("forkserver" if FORKS else "spawn")
_PRELOADED = [
    "octcadx.learning.trainer.trainer",
    "octcadx.learning.inference.scorer",
    "octcadx.operations.train",
    "octcadx.evaluation.evaluate",
    "octcadx.exchange.scan_import",
    "torch._dynamo",
]
if FORKS:
    CONTEXT.set_forkserver_preload([*_PRELOADED, "pytest", "pypdf"])


def run_octcadx(arguments, variables, fork):
    """With environment `variables` there is no fork, since libraries read them on load."""
    line = [sys.executable, "-m", "octcadx", *arguments]
    if variables or not (fork and FORKS):
        environment = os.environ | {"PYTHONIOENCODING": "utf-8"} | variables
        return subprocess.run(
            line, capture_output=True, encoding="utf-8", env=environment, check=False
        )
    with TemporaryDirectory() as folder:
        files = Path(folder, "stdout"), Path(folder, "stderr")
        process = CONTEXT.Process(target=_main, args=(arguments, dict(os.environ), files))
        process.start()
        process.join()
        output = (file.read_text("utf-8") for file in files)
        return subprocess.CompletedProcess(line, process.exitcode, *output)


def _main(arguments, environment, files):
    for stream, file in zip((sys.stdout, sys.stderr), files, strict=True):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), stream.fileno())
        stream.reconfigure(encoding="utf-8")
    os.environ.update(environment)
    sys.argv[1:] = arguments
    atexit.register(mirroring.finish)  # a fork forgets the handlers of preloaded modules
    runpy.run_module("octcadx", run_name="__main__", alter_sys=True)
