"""The worker process, which keeps torch and the live model out of the window's process.

`python -m octcadx.jobs.worker SERVICE STUDY` serves the requests that `protocol.py` describes, on
its standard input and output.

`python -m octcadx.jobs.worker train STUDY RUN` trains a run, and stores its progress and outcome
in the study. torchrun may start this command on several machines.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path

from pydantic import validate_call
from pydantic_core import to_jsonable_python

from octcadx.errors import UserError
from octcadx.garbage import reduce_garbage_collection
from octcadx.jobs.protocol import (
    ServiceName,
    WorkerFailure,
    WorkerReply,
    WorkerResult,
    decode_request,
    encode,
)
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.language import LANGUAGE_VARIABLE, nearest_language, set_language
from octcadx.logs import use_anonymous_tracebacks
from octcadx.operations.features import FeatureCacheFiller
from octcadx.operations.intake import Intake
from octcadx.operations.score import cached_scorers
from octcadx.operations.strips import StripScorer
from octcadx.operations.training_time import fine_tuning_seconds
from octcadx.processes import kill_children
from octcadx.progress import no_progress
from octcadx.runs.config import FinetuneConfig
from octcadx.study.study import Study

_SECONDS_FOR_RANK_ZERO_TO_REPORT = 20


class _ScoringService:
    def __init__(self, study: Study) -> None:
        self._study, self._scorer_for = study, cached_scorers(study)
        self.stint = Intake(study, self._scorer_for).stint
        self._strip_scorer_for = lru_cache(1)(partial(StripScorer, study))

    def hardware(self) -> tuple[str, bool]:
        from octcadx.learning.hardware import choose_device, describe_device

        device = choose_device()
        return describe_device(device), device.type != "cpu"

    def fine_tuning_seconds(self, config: str) -> float:
        return fine_tuning_seconds(self._study, FinetuneConfig.model_validate_json(config))

    def store_result(self, model_name: str, path: Path, digest: str) -> None:
        scorer = self._scorer_for(model := self._study.models.get(model_name))
        volume = scorer.read(self._study.scans.with_digest(digest) or path)
        (scorer.segment if model.role == "segmentation" else scorer.predict)(volume)

    def predict_strip(self, model_name: str, scan: int, frame: int, top: int) -> list[list[float]]:
        scorer = self._strip_scorer_for(self._study.models.get(model_name))
        rows: list[list[float]] = scorer.predict(self._study.scans.get(scan), frame, top).tolist()
        return rows


class _DemoService:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def prepare(self) -> Path:
        from octcadx.operations.demo import prepare_demo

        return prepare_demo(self._folder, _send).path


_SERVICES: dict[ServiceName, Callable[[Path], object]] = {
    "score": lambda folder: _ScoringService(Study(folder)),
    "features": lambda folder: FeatureCacheFiller(Study(folder)),
    "suggest": lambda folder: ActiveLearner(Study(folder)),
    "demo": _DemoService,
}


def _send(reply: WorkerReply) -> None:
    print(encode(reply), end="", file=sys.__stdout__, flush=True)


def serve(make_service: Callable[[], object]) -> None:
    """Answer requests until standard input is closed."""
    sys.stdout = sys.stderr  # a library's print must not reach the client
    # The first request makes the service, so that an error in opening the study is replied too.
    service = cache(make_service)
    method = cache(lambda name: validate_call(getattr(service(), name)))
    for line in sys.stdin:
        try:
            request = decode_request(line)
            _send(WorkerResult(to_jsonable_python(method(request.method)(*request.arguments))))
        except Exception as error:
            _send(WorkerFailure.from_error(error))


def train_as_rank_zero(study: Study, run_id: int, by_torchrun: bool) -> None:
    """Train a run as the process that records its progress and outcome."""
    run = study.runs.get(run_id)
    if by_torchrun:
        run = study.runs.requeue(run)
    try:
        with study.runs.executing(run, no_progress) as report:
            from octcadx.learning.trainer.trainer import train_run

            train_run(study, run, report, by_torchrun)
    except BaseException:
        kill_children(os.getpid())  # or the other ranks would wait for this one
        raise


def train_as_other_rank(study: Study, run_id: int, by_torchrun: bool) -> None:
    from octcadx.learning.trainer.trainer import train_run

    try:
        train_run(study, study.runs.get(run_id), no_progress, by_torchrun)
    except UserError:
        # Rank zero meets the same error, and is killed as soon as this process ends.
        time.sleep(_SECONDS_FOR_RANK_ZERO_TO_REPORT)
        raise


if __name__ == "__main__":
    reduce_garbage_collection()
    use_anonymous_tracebacks()
    set_language(nearest_language(os.environ.get(LANGUAGE_VARIABLE, "")))
    if (name := sys.argv[1]) in _SERVICES:
        serve(partial(_SERVICES[name], Path(sys.argv[2])))
    else:
        # torchrun sets both variables. Fabric sets LOCAL_RANK for the copies that it starts.
        rank = int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0)
        train = train_as_other_rank if rank else train_as_rank_zero
        train(Study(sys.argv[2]), int(sys.argv[3]), "RANK" in os.environ)
