"""Clients that start worker processes and call them, for a process that must not load torch."""

import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, Concatenate, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from octcadx.clinic.poll_result import PollResult
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.segmentation import Segmentation
from octcadx.errors import UserError
from octcadx.jobs.protocol import (
    ServiceName,
    WorkerFailure,
    WorkerRequest,
    WorkerResult,
    decode_reply,
    encode,
)
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.language import tr, tr_noop
from octcadx.processes import start_worker
from octcadx.progress import ProgressCallback, ProgressUpdate, no_progress
from octcadx.runs.config import FinetuneConfig
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study


class Hardware(NamedTuple):
    """The device that a run would train on."""

    name: str
    is_gpu: bool


class _WorkerClient:
    """The first call starts the worker, which then stays alive. Calls block, and run in turn."""

    _SERVICE: ClassVar[ServiceName]
    _CRASH_MESSAGE: ClassVar[str]

    def __init__(self, folder: Path, spare_cores: int = 0) -> None:
        self._folder, self._spare_cores = folder, spare_cores
        self._closed = False
        self._lock = Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        self._closed = True
        if self.process:
            self.process.kill()

    def _call(
        self, method: str, *arguments: object, progress: ProgressCallback = no_progress
    ) -> Any:
        with self._lock:
            if self._closed:
                raise UserError(tr("The study is closed."))
            if self.process is None or self.process.poll() is not None:
                self.process = start_worker(
                    self._SERVICE,
                    self._folder,
                    spare_cores=self._spare_cores,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                )
                if self._closed:  # `close` came while the process was starting, and missed it
                    self.process.kill()
                    raise UserError(tr("The study is closed."))
            assert self.process.stdin and self.process.stdout
            try:
                request = WorkerRequest(method, to_jsonable_python(arguments))
                self.process.stdin.write(encode(request).encode())
                self.process.stdin.flush()
                read_line = self.process.stdout.readline
                while isinstance(reply := decode_reply(read_line()), ProgressUpdate):
                    progress(reply)
            except OSError, ValueError:
                reply = WorkerFailure(tr(self._CRASH_MESSAGE), needs_restart=True)
            if isinstance(reply, WorkerResult):
                return reply.value
            if reply.needs_restart:
                self.process.kill()
                self.process.wait()
            raise reply.to_error()


class ScoringWorker(_WorkerClient):
    """Scores scans, and imports new ones from the watched folder. Its models stay loaded."""

    _SERVICE = "score"
    _CRASH_MESSAGE = tr_noop(
        "Scoring stopped unexpectedly. The computer may be out of memory: "
        "close other programs and try again."
    )

    def __init__(self, study: Study) -> None:
        super().__init__(study.folder)
        self._study = study

    def predict(self, model: Model, path: Path, digest: str) -> Prediction:
        return self._stored_result(self._study.models.prediction, model, path, digest)

    def predict_strip(self, model: Model, scan: Scan, frame: int, top: int) -> NDArray[np.float32]:
        """Call `StripScorer.predict` in the worker."""
        return np.array(self._call("predict_strip", model.name, scan.id, frame, top), np.float32)

    def segment(self, model: Model, path: Path, digest: str) -> Segmentation:
        return self._stored_result(self._study.models.segmentation, model, path, digest)

    def stint(self, first: int | None, backlog: bool) -> PollResult:
        """Call `Intake.stint` in the worker."""
        return PollResult.model_validate(self._call("stint", first, backlog))

    def hardware(self) -> Hardware:
        return Hardware(*self._call("hardware"))

    def fine_tuning_seconds(self, config: FinetuneConfig) -> float:
        return float(self._call("fine_tuning_seconds", config.model_dump_json()))

    def _stored_result[T](
        self, load: Callable[[Model, str], T | None], model: Model, path: Path, digest: str
    ) -> T:
        """The worker writes its results to the study, so a scan scored before needs no worker."""
        if not (result := load(model, digest)):
            self._call("store_result", model.name, path, digest)
        if result := result or load(model, digest):
            return result
        message = tr_noop("{path}: the file has changed since it was opened. Open it again.")
        raise UserError(tr(message, path=path))


class FeatureWorker(_WorkerClient):
    """Fills the feature cache."""

    _SERVICE = "features"
    _CRASH_MESSAGE = tr_noop(
        "The analysis of the scans stopped unexpectedly. The computer may be out of memory: "
        "close other programs and try again."
    )

    def __init__(self, study: Study) -> None:
        super().__init__(study.folder, spare_cores=1)

    def stint(self, first: int | None) -> tuple[int, int, list[str]]:
        """Call `FeatureCacheFiller.extract_some` in the worker."""
        remaining, skipped, errors = self._call("extract_some", first)
        return remaining, skipped, errors


class ActiveLearningWorker(_WorkerClient):
    """Runs an `ActiveLearner`, so that its training does not hold the window's interpreter lock."""

    _SERVICE = "suggest"
    _CRASH_MESSAGE = tr_noop(
        "The live model stopped unexpectedly. The computer may be out of memory: "
        "close other programs and try again."
    )

    def __init__(self, study: Study) -> None:
        super().__init__(study.folder, spare_cores=1)

    def ask[**P, T](
        self, method: Callable[Concatenate[ActiveLearner, P], T], *arguments: P.args, **_: P.kwargs
    ) -> T:
        """Call a method of `ActiveLearner` in the worker, with positional arguments only."""
        result: T = _return_type(method).validate_python(self._call(method.__name__, *arguments))
        return result


class DemoWorker(_WorkerClient):
    """Prepares the demo study in a folder."""

    _SERVICE = "demo"
    _CRASH_MESSAGE = tr_noop(
        "The demo stopped unexpectedly. The computer may be out of memory: "
        "close other programs and try again."
    )

    def prepare(self, progress: ProgressCallback) -> Path:
        """Prepare the demo, and return the scan to show first."""
        return Path(self._call("prepare", progress=progress))


@cache
def _return_type(method: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(method)["return"])
