"""Starting and asking worker processes, from a process that must not load torch."""

import json
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, Concatenate, get_type_hints

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from octcadx.clinic.poll_result import PollResult
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.segmentation import Segmentation
from octcadx.errors import StudyDamagedError, UserError
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.language import tr, tr_noop
from octcadx.processes import start_worker
from octcadx.progress import ProgressCallback, ProgressUpdate, no_progress
from octcadx.study.models import Model
from octcadx.study.study import Study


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

    def _ask(
        self, method: str, *arguments: object, progress: ProgressCallback = no_progress
    ) -> Any:
        with self._turn:
            if self._closed:
                raise UserError(tr("The study is closed."))
            if self.process is None or self.process.poll() is not None:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                self.process = start_worker(self._kind, self._folder, **pipes, **self._options)
            assert self.process.stdin and self.process.stdout
            try:
                question = json.dumps(to_jsonable_python([method, *arguments]))
                self.process.stdin.write(f"{question}\n".encode())
                self.process.stdin.flush()
                while "step" in (reply := json.loads(self.process.stdout.readline())):
                    progress(ProgressUpdate(*reply["step"]))
            except OSError, ValueError:
                reply = {"error": tr(self._died), "spent": True}
            if reply.get("spent"):  # only its end frees all of its memory, on a GPU too
                self.process.kill()
                self.process.wait()
        if "damaged_file" in reply:
            raise StudyDamagedError(Path(reply["damaged_file"]))
        if "error" in reply:
            raise UserError(reply["error"])
        return reply["result"]


class ScoringWorker(_Service):
    def __init__(self, study: Study) -> None:
        died = tr_noop("Scoring stopped unexpectedly, perhaps for lack of memory.")
        super().__init__(study.folder, "score", died)
        self._study = study

    def predict(self, model: Model, path: Path, digest: str) -> Prediction:
        return self._result(self._study.models.prediction, model, path, digest)

    def segment(self, model: Model, path: Path, digest: str) -> Segmentation:
        return self._result(self._study.models.segmentation, model, path, digest)

    def stint(self, first: int | None, backlog: bool) -> PollResult:
        """As `Intake.stint`."""
        return PollResult.model_validate(self._ask("stint", first, backlog))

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


class FeatureWorker(_Service):
    def __init__(self, study: Study) -> None:
        died = tr_noop("Measuring stopped unexpectedly, perhaps for lack of memory.")
        super().__init__(study.folder, "measure", died, spare_cores=1)

    def stint(self, first: int | None) -> tuple[int, int, list[str]]:
        """As `Measuring.stint`."""
        remaining, left_out, faults = self._ask("stint", first)
        return remaining, left_out, faults


class ActiveLearningWorker(_Service):
    def __init__(self, study: Study) -> None:
        died = tr_noop("The live model stopped unexpectedly, perhaps for lack of memory.")
        super().__init__(study.folder, "guide", died, spare_cores=1)

    def ask[**P, T](
        self, method: Callable[Concatenate[ActiveLearner, P], T], *arguments: P.args, **_: P.kwargs
    ) -> T:
        """What a method of `ActiveLearner` answers."""
        answer: T = _reader(method).validate_python(self._ask(method.__name__, *arguments))
        return answer


class DemoWorker(_Service):
    def __init__(self, folder: Path) -> None:
        died = tr_noop("The demo stopped unexpectedly, perhaps for lack of memory.")
        super().__init__(folder, "demo", died)

    def prepare(self, progress: ProgressCallback) -> Path:
        """Returns the scan to show."""
        return Path(self._ask("prepare", progress=progress))


@cache
def _reader(method: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(method)["return"])
