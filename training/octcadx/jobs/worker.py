"""The worker process, where torch and the live model live apart from the window.

`score`, `measure`, `guide` or `demo STUDY` answers each JSON line on its input, a method's name
and its arguments, with one on its output, after any that tell its progress.
`train STUDY RUN` performs a run, whose progress and outcome are in the study. torchrun may start
it, on several machines.
"""

import json
import os
import sys
import time
from functools import cache
from pathlib import Path

from pydantic import validate_call
from pydantic_core import to_jsonable_python

from octcadx import language
from octcadx.errors import StudyDamagedError, UserError, describe_error, is_out_of_memory
from octcadx.garbage import reduce_garbage_collection
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.logs import log_no_messages
from octcadx.operations.features import FeatureCacheFiller
from octcadx.operations.intake import Intake
from octcadx.operations.score import scorings
from octcadx.processes import kill_children
from octcadx.progress import no_progress
from octcadx.study.study import Study

_SECONDS_FOR_THE_LEADER_TO_REPORT = 20


class _Results:
    def __init__(self, study: Study) -> None:
        self._study, self._scoring = study, scorings(study)
        self.stint = Intake(study, self._scoring).stint

    def hardware(self) -> str:
        from octcadx.learning.hardware import choose_device, describe_device

        return describe_device(choose_device())

    def store(self, name: str, path: Path, digest: str) -> None:
        scoring = self._scoring(model := self._study.models.get(name))
        volume = scoring.read(self._study.scans.with_digest(digest) or path)
        (scoring.segment if model.role == "segmentation" else scoring.predict)(volume)


class _Demo:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def prepare(self) -> Path:
        from octcadx.operations.demo import prepare_demo

        return prepare_demo(self._folder, lambda step: _reply(step=step)).path


def _reply(**reply: object) -> None:
    print(json.dumps(reply), file=sys.__stdout__, flush=True)


_SERVICES = {"score": _Results, "measure": FeatureCacheFiller, "guide": ActiveLearner}


def serve(service: object) -> None:
    sys.stdout = sys.stderr  # so that no library's print reaches the window
    method = cache(lambda name: validate_call(getattr(service, name)))
    for line in sys.stdin:
        try:
            name, *arguments = json.loads(line)
            reply = {"result": to_jsonable_python(method(name)(*arguments))}
        except Exception as error:  # whatever it is, the window must hear of it
            spent = is_out_of_memory(error) or is_out_of_memory(error.__cause__ or error)
            reply = {"error": describe_error(error), "spent": spent}
            if isinstance(error, StudyDamagedError):
                reply["damaged_file"] = str(error.file)
        _reply(**reply)


def lead_run(study: Study, run_id: int, by_torchrun: bool) -> None:
    run = study.runs.get(run_id)
    if by_torchrun:
        run = study.runs.requeue(run)
    try:
        with study.runs.performing(run, no_progress) as report:
            from octcadx.learning.trainer.trainer import train_run

            train_run(study, run, report, by_torchrun)
    except BaseException:
        kill_children(os.getpid())  # or they would wait for this one
        raise


def join_run(study: Study, run_id: int, by_torchrun: bool) -> None:
    from octcadx.learning.trainer.trainer import train_run

    try:
        train_run(study, study.runs.get(run_id), no_progress, by_torchrun)
    except UserError:
        # The leader meets the same fault, and is killed as soon as this process ends.
        time.sleep(_SECONDS_FOR_THE_LEADER_TO_REPORT)
        raise


if __name__ == "__main__":
    reduce_garbage_collection()
    log_no_messages()
    language.set_language(language.nearest_language(os.environ.get(language.LANGUAGE_VARIABLE, "")))
    if sys.argv[1] == "demo":
        serve(_Demo(Path(sys.argv[2])))
    elif sys.argv[1] in _SERVICES:
        serve(_SERVICES[sys.argv[1]](Study(sys.argv[2])))
    else:
        # torchrun sets both variables; Fabric gives the copies that it starts the second.
        rank = int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0)
        part = join_run if rank else lead_run
        part(Study(sys.argv[2]), int(sys.argv[3]), "RANK" in os.environ)
