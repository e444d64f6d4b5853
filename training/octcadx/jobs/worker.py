"""The worker process, where torch lives apart from the window. `workers.py` starts it.

`score STUDY` answers each JSON line on its input with one on its output.
`train STUDY RUN` performs a run, whose progress and outcome are in the study. torchrun may start
it, on several machines.
"""

import json
import os
import sys
import time
from pathlib import Path

from octcadx.errors import UserError, describe
from octcadx.jobs.scoring import Scoring
from octcadx.jobs.workers import kill_children
from octcadx.progress import silent
from octcadx.study.study import Study

_SECONDS_FOR_THE_LEADER_TO_REPORT = 20


def serve_scores(study: Study) -> None:
    replies, sys.stdout = sys.stdout, sys.stderr  # so that no library's print reaches the window
    loaded: dict[str, Scoring] = {}
    for line in sys.stdin:
        try:
            reply = _answer(study, json.loads(line), loaded)
        except Exception as error:  # whatever it is, the window must hear of it
            reply = {"error": describe(error)}
        print(json.dumps(reply), file=replies, flush=True)


def _answer(study: Study, request: dict[str, str], loaded: dict[str, Scoring]) -> dict[str, str]:
    if "model" not in request:
        from octcadx.learning.hardware import choose_device, describe_device

        return {"hardware": describe_device(choose_device())}
    model = study.models.get(request["model"])
    if model.role not in loaded or loaded[model.role].model.id != model.id:
        loaded[model.role] = Scoring(study, model)
    scoring = loaded[model.role]
    volume = scoring.read(study.scans.with_digest(request["digest"]) or Path(request["path"]))
    (scoring.segment if model.role == "segmentation" else scoring.predict)(volume)
    return {}


def lead_run(study: Study, run_id: int, by_torchrun: bool) -> None:
    run = study.runs.get(run_id)
    if by_torchrun:
        run = study.runs.requeue(run)
    try:
        with study.runs.performing(run, silent) as report:
            from octcadx.learning.performing import perform

            perform(study, run, report, by_torchrun)
    except BaseException:
        kill_children(os.getpid())  # or they would wait for this one
        raise


def join_run(study: Study, run_id: int, by_torchrun: bool) -> None:
    from octcadx.learning.performing import perform

    try:
        perform(study, study.runs.get(run_id), silent, by_torchrun)
    except UserError:
        # The leader meets the same fault, and is killed as soon as this process ends.
        time.sleep(_SECONDS_FOR_THE_LEADER_TO_REPORT)
        raise


if __name__ == "__main__":
    if sys.argv[1] == "score":
        serve_scores(Study(sys.argv[2]))
    else:
        # torchrun sets both variables; Fabric gives the copies that it starts the second.
        rank = int(os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or 0)
        part = join_run if rank else lead_run
        part(Study(sys.argv[2]), int(sys.argv[3]), "RANK" in os.environ)
