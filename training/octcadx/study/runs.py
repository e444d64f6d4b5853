"""Training runs and their queue. All state is on disk, so any process can watch or cancel a run."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import ValidationError

from octcadx.errors import UserError, describe_error
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, ProgressUpdate
from octcadx.runs.config import RUN_CONFIG, RunConfig
from octcadx.study.database import Database
from octcadx.study.history import TRAINING_DATA_CHANGES, ActionKind, last_action_of_kinds

RunState = Literal["waiting", "running", "finished", "cancelled", "failed", "interrupted", "held"]
_STATE_NAMES: dict[RunState, str] = {
    "waiting": tr_noop("waiting"),
    "running": tr_noop("running"),
    "finished": tr_noop("finished"),
    "cancelled": tr_noop("cancelled"),
    "failed": tr_noop("failed"),
    "interrupted": tr_noop("interrupted"),
    "held": tr_noop("held"),
}
_IN_QUEUE = "state IN ('waiting', 'running')"
_PROCESS_DIED = tr_noop(
    "Training stopped unexpectedly, perhaps for lack of memory. The run can be resumed."
)
_START_UP_SECONDS = 60
_QUEUE_POLL_SECONDS = 0.5


class RunCancelled(UserError):
    """Raised in a run that a user has cancelled."""

    def __init__(self) -> None:
        super().__init__(tr("The run was cancelled."))


class RunNeedsConfirmation(UserError):
    """Raised to pause a run until the user has read the message and resumed the run."""


@dataclass(frozen=True)
class Run:
    """One training run, with its configuration, its state and the paths of its files."""

    id: int
    config: RunConfig
    state: RunState
    message: str
    folder: Path

    @property
    def name(self) -> str:
        return self.config.name or f"{self.config.title}-{self.id}"

    @property
    def state_text(self) -> str:
        return tr(_STATE_NAMES[self.state])

    @property
    def ended(self) -> bool:
        return self.state not in ("waiting", "running")

    @property
    def resumable(self) -> bool:
        return self.ended and self.state != "finished"

    @property
    def log(self) -> Path:
        """The progress updates, one line of JSON for each."""
        return self.folder / "progress.jsonl"

    @property
    def preview(self) -> Path:
        """A picture of the task's inputs. The PNG text `captions` names its panels."""
        return self.folder / "preview.png"

    @property
    def training_set(self) -> Path:
        """The training targets, as they were when the run first started."""
        return self.folder / "training-set.json"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def warning_marker(self) -> Path:
        """A marker file that exists once the user has been warned that the run could take days."""
        return self.folder / "warned"

    @property
    def start_marker(self) -> Path:
        """A marker file that exists from when the run is queued until a process takes it."""
        return self.folder / "starting"

    def steps(self, start: int = 0) -> tuple[list[ProgressUpdate], int]:
        """The progress updates from byte `start` of the log on, and the next offset to read."""
        if not self.log.exists():
            return [], 0
        with self.log.open("rb") as log:
            log.seek(start)
            lines = [line for line in log if line.endswith(b"\n")]
        steps = []
        for line in lines:
            with suppress(ValueError, TypeError):  # a power cut may leave any bytes
                steps.append(ProgressUpdate(*json.loads(line)))
        return steps, start + sum(map(len, lines))


class RunRepository:
    """The study's training runs, and the queue in which they wait for each other."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, config: RunConfig) -> Run:
        """Put a run at the end of the queue. Some process must then execute it."""
        queued = {run.name for run in self.all() if not run.ended}
        with self._database.transaction() as sql:
            if sql.execute("SELECT 1 FROM models WHERE name = ?", (config.name,)).fetchone():
                raise UserError(tr("There is already a model named '{name}'.", name=config.name))
            if config.name in queued:
                raise UserError(tr("There is already a run named '{name}'.", name=config.name))
            action = self._database.record(sql, ActionKind.RUN)
            (run_id,) = sql.execute(
                "INSERT INTO runs (action, config, state) VALUES (?, ?, 'waiting') RETURNING id",
                (action, config.model_dump_json()),
            ).fetchall()[0]
            run = Run(run_id, config, "waiting", "", self._folder(run_id))
            run.folder.mkdir(parents=True, exist_ok=True)
            run.log.write_bytes(b"")
            run.start_marker.touch()
        return run

    def all(self) -> list[Run]:
        return self._select("ORDER BY id")

    def get(self, run_id: int) -> Run:
        return self._select("WHERE id = ?", run_id)[0]

    def named(self, name: str) -> Run:
        """The latest run of that name, or else the run of that number."""
        runs = self.all()
        if found := [r for r in runs if r.name == name] or [r for r in runs if str(r.id) == name]:
            return found[-1]
        names = ", ".join(run.name for run in runs) or tr("none")
        message = tr_noop("{study}: no run is named '{name}'. The study's runs are: {names}.")
        raise UserError(tr(message, study=self._database.file.parent, name=name, names=names))

    def find_interrupted(self, config: RunConfig) -> Run | None:
        """An interrupted run with this configuration, if the data has not changed since."""
        with self._database.snapshot() as sql:
            changed = last_action_of_kinds(sql, TRAINING_DATA_CHANGES)
        runs = self._select(f"WHERE action > {changed} ORDER BY id DESC")
        wanted = config.model_dump(exclude={"allow_long"})
        interrupted = (run for run in runs if run.state == "interrupted")
        return next(
            (r for r in interrupted if r.config.model_dump(exclude={"allow_long"}) == wanted), None
        )

    def requeue(self, run: Run) -> Run:
        """Queue a stopped run again."""
        with self._database.transaction() as sql:
            query = f"""UPDATE runs SET state = 'waiting', message = ''
                WHERE id = ? AND NOT {_IN_QUEUE} AND state != 'finished'"""
            if not sql.execute(query, (run.id,)).rowcount:
                message = tr_noop("The run '{name}' is {state}, so there is nothing to resume.")
                raise UserError(tr(message, name=run.name, state=run.state_text))
            run.folder.mkdir(parents=True, exist_ok=True)
            run.start_marker.touch()
            if not run.checkpoint.exists():  # it starts again, so it can use the current labels
                run.training_set.unlink(missing_ok=True)
        return self.get(run.id)

    def record_start(self, sql: sqlite3.Connection, run: Run) -> None:
        """Record that the run has chosen its data, within the transaction that chose it."""
        action = self._database.record(sql, ActionKind.RUN, run=run.id)
        sql.execute("UPDATE runs SET action = ? WHERE id = ?", (action, run.id))

    def cancel(self, run_id: int) -> None:
        self._end(run_id, "cancelled", str(RunCancelled()))

    def hold(self, run_id: int, reason: str) -> None:
        self._end(run_id, "held", reason)

    def mark_interrupted(self, run_id: int) -> None:
        """Mark a run as interrupted, because its process is gone."""
        self._end(run_id, "interrupted", tr(_PROCESS_DIED))

    @contextmanager
    def executing(self, run: Run, progress: ProgressCallback) -> Iterator[ProgressCallback]:
        """Wait for a run's turn, and hold its lock while it trains.

        It yields a progress callback, which writes the run's log and raises `RunCancelled` once the
        run has been cancelled.
        """
        # The system releases the lock when a process dies, which is how others detect that.
        with self._lock(run.id), run.log.open("ab", buffering=0) as log:
            run.start_marker.unlink(missing_ok=True)
            log.truncate(run.steps()[1])  # a line that a power cut left unfinished

            def report(step: ProgressUpdate) -> None:
                query = "SELECT 1 FROM runs WHERE id = ? AND state = 'running'"
                if not self._database.rows(query, run.id):
                    raise RunCancelled
                log.write(f"{json.dumps(step)}\n".encode())
                progress(step)

            try:
                while not self._try_to_start(run.id):
                    progress(ProgressUpdate(tr("Waiting for earlier runs"), 0, 1))
                    time.sleep(_QUEUE_POLL_SECONDS)
                yield report
            except KeyboardInterrupt:
                self.cancel(run.id)
                raise
            except RunCancelled:
                raise  # it may be queued again already
            except Exception as error:
                self._end(
                    run.id,
                    "held" if isinstance(error, RunNeedsConfirmation) else "failed",
                    describe_error(error),
                )
                raise

    def _try_to_start(self, run_id: int) -> bool:
        self._select(f"WHERE {_IN_QUEUE} AND id != ?", run_id)  # marks dead runs as interrupted
        with self._database.transaction() as sql:
            query = f"SELECT id FROM runs WHERE {_IN_QUEUE} ORDER BY state = 'running' DESC, id"
            queue = [number for (number,) in sql.execute(query)]
            if run_id not in queue:
                raise RunCancelled
            if queue[0] == run_id:
                sql.execute("UPDATE runs SET state = 'running' WHERE id = ?", (run_id,))
        return bool(queue[0] == run_id)

    def _select(self, clause: str, *values: object) -> list[Run]:
        query = f"SELECT id, config, state, message FROM runs {clause}"
        runs = [
            Run(run_id, self._parse_config(run_id, config), state, message, self._folder(run_id))
            for run_id, config, state, message in self._database.rows(query, *values)
        ]
        dead = [run for run in runs if self._is_dead(run)]
        for run in dead:
            self.mark_interrupted(run.id)
        return self._select(clause, *values) if dead else runs

    def _parse_config(self, run_id: int, stored: str) -> RunConfig:
        try:
            return RUN_CONFIG.validate_json(stored)
        except ValidationError as error:
            message = tr_noop(
                "{file}: the settings of run {number} cannot be read. "
                "They are damaged, or were saved by a later version of octcadx."
            )
            raise UserError(tr(message, file=self._database.file, number=run_id)) from error

    def _end(self, run_id: int, state: RunState, message: str) -> None:
        with self._database.transaction() as sql:
            query = f"UPDATE runs SET state = ?, message = ? WHERE id = ? AND {_IN_QUEUE}"
            sql.execute(query, (state, message, run_id))

    def _is_dead(self, run: Run) -> bool:
        if run.ended:
            return False
        with suppress(FileNotFoundError):
            if time.time() - run.start_marker.stat().st_mtime < _START_UP_SECONDS:
                return False
        try:
            with self._lock(run.id).acquire(blocking=False):
                return True
        except Timeout:
            return False

    def _lock(self, run_id: int) -> FileLock:
        return FileLock(self._folder(run_id) / "lock")

    def _folder(self, run_id: int) -> Path:
        return self._database.file.parent / "runs" / str(run_id)
