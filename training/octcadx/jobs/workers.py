"""Starting and asking worker processes, from a process that must not load torch."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import psutil

from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.segmentation import Segmentation
from octcadx.errors import UserError
from octcadx.study.models import Model
from octcadx.study.runs import Run
from octcadx.study.study import Study

T = TypeVar("T")
_OTHER_LAUNCHERS_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "MASTER_ADDR")


def _start(*arguments: object, **options: Any) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "octcadx.jobs.worker", *map(str, arguments)]
    variables = {k: v for k, v in os.environ.items() if k not in _OTHER_LAUNCHERS_VARIABLES}
    # A file in the current folder must not stand in for a library.
    options["env"] = variables | {"PYTHONSAFEPATH": "1"}
    # Apart from the terminal, so that closing it ends no run, and with no console on Windows.
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    process = subprocess.Popen(command, start_new_session=True, creationflags=flags, **options)
    with suppress(psutil.Error):  # the window comes first
        psutil.Process(process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5))
    return process


def kill_children(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


class ScoringWorker:
    """A warm process that scores a study's scans. Its calls block, and take turns."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._closed = False
        self._turn = Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def predict(self, model: Model, path: Path, digest: str) -> Prediction:
        return self._result(self._study.models.prediction, model, path, digest)

    def segment(self, model: Model, path: Path, digest: str) -> Segmentation:
        return self._result(self._study.models.segmentation, model, path, digest)

    def hardware(self) -> str:
        """What a run would train on, in words."""
        return self._ask({})["hardware"]

    def close(self) -> None:
        self._closed = True
        if self.process:
            self.process.kill()

    def _result(
        self, stored: Callable[[Model, str], T | None], model: Model, path: Path, digest: str
    ) -> T:
        if not (result := stored(model, digest)):
            self._ask({"model": model.name, "path": str(path), "digest": digest})
        if result := result or stored(model, digest):
            return result
        raise UserError(f"{path}: it has changed since it was opened.")

    def _ask(self, request: dict[str, str]) -> dict[str, str]:
        with self._turn:
            if self._closed:
                raise UserError("The study is closed.")
            if self.process is None or self.process.poll() is not None:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
                self.process = _start("score", self._study.folder, **pipes)
            assert self.process.stdin and self.process.stdout
            try:
                self.process.stdin.write(f"{json.dumps(request)}\n".encode())
                reply: dict[str, str] = json.loads(self.process.stdout.readline())
            except (OSError, ValueError):
                self.process.kill()
                self.process.wait()
                reply = {"error": "Scoring stopped unexpectedly, perhaps for lack of memory."}
        if "error" in reply:
            raise UserError(reply["error"])
        return reply


class TrainingWorker:
    """A process that waits for a queued run's turn and performs it. It goes on if this one ends."""

    def __init__(self, study: Study, run: Run) -> None:
        self._study, self._run_id = study, run.id
        with (run.folder / "worker.log").open("ab") as log:
            self.process = _start(
                "train", study.folder, run.id, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def poll(self) -> Run:
        if self.process.poll() is not None:
            self._study.runs.abandon(self._run_id)  # no effect on a run that ended by itself
        return self._study.runs.get(self._run_id)

    def cancel(self) -> None:
        self._study.runs.cancel(self._run_id)
        if self.process.poll() is None:
            kill_children(self.process.pid)
            self.process.kill()
            self.process.wait()
