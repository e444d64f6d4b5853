"""Starting and asking worker processes, from a process that must not load torch."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, Concatenate, get_type_hints

import psutil
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.segmentation import Segmentation
from octcadx.errors import UserError
from octcadx.jobs.stint import Stint
from octcadx.labelling.guide import Guide
from octcadx.language import VARIABLE, current, later, tr
from octcadx.progress import Progress, Step, silent
from octcadx.study.models import Model
from octcadx.study.runs import Run
from octcadx.study.study import Study

_OTHER_LAUNCHERS_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "MASTER_ADDR")


def _start(*arguments: object, spare_cores: int = 0, **options: Any) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "octcadx.jobs.worker", *map(str, arguments)]
    variables = {k: v for k, v in os.environ.items() if k not in _OTHER_LAUNCHERS_VARIABLES}
    if spare_cores:
        threads = str(max((psutil.cpu_count(logical=False) or 1) - spare_cores, 1))
        variables = {"OMP_NUM_THREADS": threads} | variables
    variables[VARIABLE] = current()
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


class _Service:
    """A warm process, started by the first question. Its calls block, and take turns."""

    def __init__(self, folder: Path, kind: str, died: str, **options: Any) -> None:
        self._folder, self._kind, self._died, self._options = folder, kind, died, options
        self._closed = False
        self._turn = Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        self._closed = True
        if self.process:
            self.process.kill()

    def _ask(self, method: str, *arguments: object, progress: Progress = silent) -> Any:
        with self._turn:
            if self._closed:
                raise UserError(tr("The study is closed."))
            if self.process is None or self.process.poll() is not None:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                self.process = _start(self._kind, self._folder, **pipes, **self._options)
            assert self.process.stdin and self.process.stdout
            try:
                question = json.dumps(to_jsonable_python([method, *arguments]))
                self.process.stdin.write(f"{question}\n".encode())
                self.process.stdin.flush()
                while "step" in (reply := json.loads(self.process.stdout.readline())):
                    progress(Step(*reply["step"]))
            except OSError, ValueError:
                reply = {"error": tr(self._died), "spent": True}
            if reply.get("spent"):  # only its end frees all of its memory, on a GPU too
                self.process.kill()
                self.process.wait()
        if "error" in reply:
            raise UserError(reply["error"])
        return reply["result"]


class ScoringWorker(_Service):
    def __init__(self, study: Study) -> None:
        died = later("Scoring stopped unexpectedly, perhaps for lack of memory.")
        super().__init__(study.folder, "score", died)
        self._study = study

    def predict(self, model: Model, path: Path, digest: str) -> Prediction:
        return self._result(self._study.models.prediction, model, path, digest)

    def segment(self, model: Model, path: Path, digest: str) -> Segmentation:
        return self._result(self._study.models.segmentation, model, path, digest)

    def stint(self, first: int | None, backlog: bool) -> Stint:
        """As `Intake.stint`."""
        return Stint.model_validate(self._ask("stint", first, backlog))

    def hardware(self) -> str:
        """What a run would train on, in words."""
        return str(self._ask("hardware"))

    def _result[T](
        self, stored: Callable[[Model, str], T | None], model: Model, path: Path, digest: str
    ) -> T:
        if not (result := stored(model, digest)):
            self._ask("store", model.name, path, digest)
        if result := result or stored(model, digest):
            return result
        raise UserError(tr("{path}: it has changed since it was opened.", path=path))


class MeasuringWorker(_Service):
    def __init__(self, study: Study) -> None:
        died = later("Measuring stopped unexpectedly, perhaps for lack of memory.")
        super().__init__(study.folder, "measure", died, spare_cores=1)

    def stint(self, first: int | None) -> tuple[int, int, list[str]]:
        """As `Measuring.stint`."""
        remaining, left_out, faults = self._ask("stint", first)
        return remaining, left_out, faults


class GuideWorker(_Service):
    def __init__(self, study: Study) -> None:
        died = later("The live model stopped unexpectedly, perhaps for lack of memory.")
        super().__init__(study.folder, "guide", died, spare_cores=1)

    def ask[**P, T](
        self, method: Callable[Concatenate[Guide, P], T], *arguments: P.args, **_: P.kwargs
    ) -> T:
        """What a method of `Guide` answers."""
        answer: T = _reader(method).validate_python(self._ask(method.__name__, *arguments))
        return answer


class DemoWorker(_Service):
    def __init__(self, folder: Path) -> None:
        died = later("The demo stopped unexpectedly, perhaps for lack of memory.")
        super().__init__(folder, "demo", died)

    def prepare(self, progress: Progress) -> Path:
        """Returns the scan to show."""
        return Path(self._ask("prepare", progress=progress))


@cache
def _reader(method: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(method)["return"])


class TrainingWorker:
    """A process that waits for a queued run's turn and performs it. It goes on if this one ends."""

    def __init__(self, study: Study, run: Run) -> None:
        self._study, self._run_id = study, run.id
        with (run.folder / "worker.log").open("ab") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            # Apart from the terminal, so that closing it ends no run. Other workers stay in its
            # session, since Linux heeds priorities only within one.
            self.process = _start("train", study.folder, run.id, start_new_session=True, **streams)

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
