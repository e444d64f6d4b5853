"""Training runs and their queue. All is on disk, so any process can watch, cancel or resume one."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from octcadx.errors import UserError, describe_error
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, ProgressUpdate
from octcadx.runs.config import RUN_CONFIG, RunConfig
from octcadx.study.database import Database
from octcadx.study.history import TRAINING_DATA_CHANGES, ActionKind, latest_action

RunState = Literal["waiting", "running", "finished", "cancelled", "failed", "interrupted", "held"]
_STATES: dict[RunState, str] = {
    "waiting": tr_noop("waiting"),
    "running": tr_noop("running"),
    "finished": tr_noop("finished"),
    "cancelled": tr_noop("cancelled"),
    "failed": tr_noop("failed"),
    "interrupted": tr_noop("interrupted"),
    "held": tr_noop("held"),
}
_LIVE = "state IN ('waiting', 'running')"
_DIED = tr_noop("Training stopped unexpectedly, perhaps for lack of memory. It can be resumed.")
_START_UP_SECONDS = 60
_QUEUE_POLL_SECONDS = 0.5


class RunCancelled(UserError):
    def __init__(self) -> None:
        super().__init__(tr("The run was cancelled."))


class RunHeld(UserError):
    """The run goes no further until its user has read this, and resumed it."""


@dataclass(frozen=True)
class Run:
    id: int
    config: RunConfig
    state: RunState
    message: str
    folder: Path

    @property
    def name(self) -> str:
        return self.config.name or f"{self.config.title}-{self.id}"

    @property
    def state_in_words(self) -> str:
        return tr(_STATES[self.state])

    @property
    def ended(self) -> bool:
        return self.state not in ("waiting", "running")

    @property
    def resumable(self) -> bool:
        return self.ended and self.state != "finished"

    @property
    def log(self) -> Path:
        return self.folder / "progress.jsonl"

    @property
    def preview(self) -> Path:
        """A picture of what the task sees, with its panels' names in the PNG text `captions`."""
        return self.folder / "preview.png"

    @property
    def training_set(self) -> Path:
        return self.folder / "training-set.json"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def warned(self) -> Path:
        """Exists once its user has been told that it could take days."""
        return self.folder / "warned"

    @property
    def starting(self) -> Path:
        """Exists from its being queued until a process holds it."""
        return self.folder / "starting"

    def steps(self, start: int = 0) -> tuple[list[ProgressUpdate], int]:
        """The progress from byte `start` on, and where to go on reading."""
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
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, config: RunConfig) -> Run:
        """Put a run at the end of the queue. Some process must then perform it."""
        live = {run.name for run in self.all() if not run.ended}
        with self._database.transaction() as sql:
            if sql.execute("SELECT 1 FROM models WHERE name = ?", (config.name,)).fetchone():
                raise UserError(tr("There is already a model named '{name}'.", name=config.name))
            if config.name in live:
                raise UserError(tr("There is already a run named '{name}'.", name=config.name))
            action = self._database.record(sql, ActionKind.RUN)
            (run_id,) = sql.execute(
                "INSERT INTO runs (action, config, state) VALUES (?, ?, 'waiting') RETURNING id",
                (action, config.model_dump_json()),
            ).fetchall()[0]
            run = Run(run_id, config, "waiting", "", self._folder(run_id))
            run.folder.mkdir(parents=True, exist_ok=True)
            run.log.write_bytes(b"")
            run.starting.touch()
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
        raise UserError(
            tr(
                "{study}: no run is named '{name}'. It has: {names}.",
                study=self._database.file.parent,
                name=name,
                names=names,
            )
        )

    def interrupted_twin(self, config: RunConfig) -> Run | None:
        """A killed run with these very settings, if the study's data has not changed since."""
        with self._database.snapshot() as sql:
            changed = latest_action(sql, TRAINING_DATA_CHANGES)
        runs = self._select(f"WHERE action > {changed} ORDER BY id DESC")
        asked = config.model_dump(exclude={"allow_long"})
        killed = (run for run in runs if run.state == "interrupted")
        return next(
            (r for r in killed if r.config.model_dump(exclude={"allow_long"}) == asked), None
        )

    def requeue(self, run: Run) -> Run:
        """Queue a stopped run again."""
        with self._database.transaction() as sql:
            query = f"UPDATE runs SET state = 'waiting', message = '' WHERE id = ? AND NOT {_LIVE}"
            if not sql.execute(f"{query} AND state != 'finished'", (run.id,)).rowcount:
                raise UserError(
                    tr(
                        "'{name}' is {state}, so there is nothing to resume.",
                        name=run.name,
                        state=run.state_in_words,
                    )
                )
            run.folder.mkdir(parents=True, exist_ok=True)
            run.starting.touch()
            if not run.checkpoint.exists():  # it starts over, so it may as well have today's labels
                run.training_set.unlink(missing_ok=True)
        return self.get(run.id)

    def cancel(self, run_id: int) -> None:
        self._end(run_id, "cancelled", str(RunCancelled()))

    def hold(self, run_id: int, reason: str) -> None:
        self._end(run_id, "held", reason)

    def abandon(self, run_id: int) -> None:
        """Mark a run whose process is gone."""
        self._end(run_id, "interrupted", tr(_DIED))

    @contextmanager
    def performing(self, run: Run, progress: ProgressCallback) -> Iterator[ProgressCallback]:
        """Wait for a run's turn, and hold it while it trains. The listener raises Cancelled."""
        # The system frees the lock when a process dies, which is how others can tell.
        with self._lock(run.id), run.log.open("ab", buffering=0) as log:
            run.starting.unlink(missing_ok=True)
            log.truncate(run.steps()[1])  # a line that a power cut left unfinished

            def report(step: ProgressUpdate) -> None:
                query = "SELECT 1 FROM runs WHERE id = ? AND state = 'running'"
                if not self._database.rows(query, run.id):
                    raise RunCancelled
                log.write(f"{json.dumps(step)}\n".encode())
                progress(step)

            try:
                while not self._take_turn(run.id):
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
                    "held" if isinstance(error, RunHeld) else "failed",
                    describe_error(error),
                )
                raise

    def _take_turn(self, run_id: int) -> bool:
        self._select(f"WHERE {_LIVE} AND id != ?", run_id)  # which clears away the dead
        with self._database.transaction() as sql:
            query = f"SELECT id FROM runs WHERE {_LIVE} ORDER BY state = 'running' DESC, id"
            queue = [number for (number,) in sql.execute(query)]
            if run_id not in queue:
                raise RunCancelled
            if queue[0] == run_id:
                sql.execute("UPDATE runs SET state = 'running' WHERE id = ?", (run_id,))
        return bool(queue[0] == run_id)

    def _select(self, clause: str, *values: object) -> list[Run]:
        query = f"SELECT id, config, state, message FROM runs {clause}"
        runs = [
            Run(key, RUN_CONFIG.validate_json(config), state, message, self._folder(key))
            for key, config, state, message in self._database.rows(query, *values)
        ]
        dead = [run for run in runs if self._is_dead(run)]
        for run in dead:
            self.abandon(run.id)
        return self._select(clause, *values) if dead else runs

    def _end(self, run_id: int, state: RunState, message: str) -> None:
        with self._database.transaction() as sql:
            query = f"UPDATE runs SET state = ?, message = ? WHERE id = ? AND {_LIVE}"
            sql.execute(query, (state, message, run_id))

    def _is_dead(self, run: Run) -> bool:
        if run.ended:
            return False
        with suppress(FileNotFoundError):
            if time.time() - run.starting.stat().st_mtime < _START_UP_SECONDS:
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
