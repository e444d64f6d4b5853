"""Training runs. Their state and progress are on disk, so any process can watch or cancel one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from octcadx.errors import UserError, describe
from octcadx.progress import Progress, Step
from octcadx.study.config import FinetuneConfig
from octcadx.study.database import Database

State = Literal["waiting", "running", "finished", "cancelled", "failed"]
_DIED = "Training stopped unexpectedly, perhaps for lack of memory. Your labels are safe."


class Cancelled(UserError):
    def __init__(self) -> None:
        super().__init__("The run was cancelled.")


@dataclass(frozen=True)
class Run:
    id: int
    config: FinetuneConfig
    state: State
    message: str
    folder: Path

    @property
    def ended(self) -> bool:
        return self.state not in ("waiting", "running")

    def steps(self, start: int = 0) -> tuple[list[Step], int]:
        """The progress from byte `start` on, and where to go on reading."""
        with (self.folder / "progress.jsonl").open("rb") as log:
            log.seek(start)
            lines = [line for line in log if line.endswith(b"\n")]
        return [Step(*json.loads(line)) for line in lines], start + sum(map(len, lines))


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, config: FinetuneConfig) -> Run:
        with self._database.transaction() as sql:
            if sql.execute("SELECT 1 FROM models WHERE name = ?", (config.name,)).fetchone():
                raise UserError(f"There is already a model named '{config.name}'.")
            action = self._database.record(sql, "finetune")
            (run_id,) = sql.execute(
                "INSERT INTO runs (action, config, state) VALUES (?, ?, 'waiting') RETURNING id",
                (action, config.model_dump_json()),
            ).fetchall()[0]
            self._folder(run_id).mkdir(parents=True, exist_ok=True)
            (self._folder(run_id) / "progress.jsonl").write_bytes(b"")
        return self.get(run_id)

    def get(self, run_id: int) -> Run:
        query = "SELECT config, state, message FROM runs WHERE id = ?"
        config, state, message = self._database.rows(query, run_id)[0]
        if state == "running" and not self._is_held(run_id):
            self.abandon(run_id)
            return self.get(run_id)
        config = FinetuneConfig.model_validate_json(config)
        return Run(run_id, config, state, message, self._folder(run_id))

    def latest(self) -> Run | None:
        ((run_id,),) = self._database.rows("SELECT max(id) FROM runs")
        return None if run_id is None else self.get(run_id)

    def cancel(self, run_id: int) -> None:
        self._end(run_id, "cancelled", str(Cancelled()))

    def abandon(self, run_id: int) -> None:
        """Mark as failed a run whose process is gone."""
        self._end(run_id, "failed", _DIED)

    @contextmanager
    def performing(self, run: Run, progress: Progress) -> Iterator[Progress]:
        """Hold a run while it trains. The listener that this gives raises Cancelled."""
        # The system frees the lock when a process dies, which is how others can tell.
        with self._lock(run.id), (run.folder / "progress.jsonl").open("ab", buffering=0) as log:

            def report(step: Step) -> None:
                query = "SELECT 1 FROM runs WHERE id = ? AND state = 'running'"
                if not self._database.rows(query, run.id):
                    raise Cancelled
                log.write(f"{json.dumps(step)}\n".encode())
                progress(step)

            with self._database.transaction() as sql:
                query = "UPDATE runs SET state = 'running' WHERE id = ? AND state = 'waiting'"
                sql.execute(query, (run.id,))
            try:
                yield report
            except KeyboardInterrupt:
                self.cancel(run.id)
                raise
            except Exception as error:
                self._end(run.id, "failed", describe(error))
                raise

    def _end(self, run_id: int, state: State, message: str) -> None:
        with self._database.transaction() as sql:
            sql.execute(
                "UPDATE runs SET state = ?, message = ? "
                "WHERE id = ? AND state IN ('waiting', 'running')",
                (state, message, run_id),
            )

    def _is_held(self, run_id: int) -> bool:
        try:
            with self._lock(run_id).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def _lock(self, run_id: int) -> FileLock:
        return FileLock(self._folder(run_id) / "lock")

    def _folder(self, run_id: int) -> Path:
        return self._database.file.parent / "runs" / str(run_id)
