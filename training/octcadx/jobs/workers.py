"""Starting and asking worker processes, from a process that must not load torch."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from octcadx.diagnosis.prediction import Prediction
from octcadx.errors import UserError
from octcadx.study.config import FinetuneConfig
from octcadx.study.models import Model
from octcadx.study.runs import Run
from octcadx.study.study import Study
from octcadx.study.training_set import require_both_risks, training_set


def _start(*arguments: object, **streams: Any) -> "subprocess.Popen[bytes]":
    # -P: a file in the current folder must not stand in for a library.
    command = [sys.executable, "-P", "-m", "octcadx.jobs.worker", *map(str, arguments)]
    # Apart from the terminal, so that closing it ends no run, and with no console on Windows.
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    process = subprocess.Popen(command, start_new_session=True, creationflags=flags, **streams)
    with suppress(psutil.Error):  # the window comes first
        psutil.Process(process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5))
    return process


class ScoringWorker:
    """A warm process that scores a study's scans. `predict` blocks: call it from one thread."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._closed = False
        self.process: subprocess.Popen[bytes] | None = None

    def predict(self, model: Model, path: Path, digest: str) -> Prediction:
        if prediction := self._study.models.prediction(model, digest):
            return prediction
        fault = self._ask({"model": model.name, "path": str(path), "digest": digest})
        if prediction := self._study.models.prediction(model, digest):
            return prediction
        raise UserError(fault or f"{path}: it has changed since it was opened.")

    def close(self) -> None:
        self._closed = True
        if self.process:
            self.process.kill()

    def _ask(self, request: dict[str, object]) -> str | None:
        if self._closed:
            return "The study is closed."
        if self.process is None or self.process.poll() is not None:
            pipe = subprocess.PIPE
            self.process = _start("score", self._study.folder, stdin=pipe, stdout=pipe, bufsize=0)
        assert self.process.stdin and self.process.stdout
        try:
            self.process.stdin.write(f"{json.dumps(request)}\n".encode())
            fault: str | None = json.loads(self.process.stdout.readline())["error"]
        except (OSError, ValueError):
            self.process.kill()
            self.process.wait()
            return "Scoring stopped unexpectedly, perhaps for lack of memory."
        return fault


class TrainingWorker:
    """A run in a process of its own, which goes on if this one ends."""

    def __init__(self, study: Study, run: Run, process: "subprocess.Popen[bytes] | None" = None):
        self._study, self._run_id, self.process = study, run.id, process

    @classmethod
    def start(cls, study: Study, config: FinetuneConfig) -> "TrainingWorker":
        require_both_risks(study.settings, training_set(study))
        run = study.runs.create(config)
        with (run.folder / "worker.log").open("wb") as log:
            process = _start(
                "train", study.folder, run.id, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return cls(study, run, process)

    def poll(self) -> Run:
        if self.process and self.process.poll() is not None:
            self._study.runs.abandon(self._run_id)  # no effect on a run that ended by itself
        return self._study.runs.get(self._run_id)

    def cancel(self) -> None:
        self._study.runs.cancel(self._run_id)
        if self.process:
            self.process.kill()
            self.process.wait()
