"""The worker process, where torch lives apart from the window. `workers.py` starts it.

`score STUDY` answers each JSON line on its input with one on its output.
`train STUDY RUN` performs a run, whose progress and outcome are in the study.
"""

import json
import sys
from pathlib import Path

from octcadx.errors import describe
from octcadx.jobs.scoring import Scoring
from octcadx.study.study import Study


def serve_scores(study: Study) -> None:
    replies, sys.stdout = sys.stdout, sys.stderr  # so that no library's print reaches the window
    scoring = None
    for line in sys.stdin:
        request, fault = json.loads(line), None
        try:
            if scoring is None or scoring.model.name != request["model"]:
                scoring = Scoring(study, study.models.get(request["model"]))
            source = study.scans.with_digest(request["digest"]) or Path(request["path"])
            scoring.predict(scoring.read(source))
        except Exception as error:  # whatever it is, the window must hear of it
            fault = describe(error)
        print(json.dumps({"error": fault}), file=replies, flush=True)


def perform_run(study: Study, run_id: int) -> None:
    from octcadx.learning.finetune import perform

    perform(study, study.runs.get(run_id))


if __name__ == "__main__":
    if sys.argv[1] == "score":
        serve_scores(Study(sys.argv[2]))
    else:
        perform_run(Study(sys.argv[2]), int(sys.argv[3]))
