"""Starts, watches and cancels the process that trains one run."""

import subprocess
from typing import Any

from octcadx.processes import kill_children, start_worker
from octcadx.study.runs import Run
from octcadx.study.study import Study


class TrainingWorker:
    """A process that waits for a queued run's turn and trains it. It outlives its parent."""

    def __init__(self, study: Study, run: Run) -> None:
        self._study, self._run_id = study, run.id
        with (run.folder / "worker.log").open("ab") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            # In a new session, so that closing the terminal does not end the run. Other workers
            # stay in the terminal's session, since Linux applies priorities only within one.
            self.process = start_worker(
                "train", study.folder, run.id, start_new_session=True, **streams
            )

    def poll(self) -> Run:
        if self.process.poll() is not None:
            self._study.runs.mark_interrupted(
                self._run_id
            )  # no effect on a run that ended by itself
        return self._study.runs.get(self._run_id)

    def cancel(self) -> None:
        self._study.runs.cancel(self._run_id)
        if self.process.poll() is None:
            kill_children(self.process.pid)
            self.process.kill()
            self.process.wait()
