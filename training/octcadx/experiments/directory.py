"""A comparison's folder: a snapshot of the study, and what its runs have given.

Each run has a study of its own, so the guards against leaks are the usual ones, and no run waits
for another's turn. Any number of processes may work on one folder.
"""

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from octcadx.errors import UserError, describe_error
from octcadx.evaluation.evaluate import evaluation_of
from octcadx.evaluation.tables import NAMES
from octcadx.exchange.model_files import export_model
from octcadx.exchange.study_copy import copy_study
from octcadx.experiments.folds import FoldSplitter
from octcadx.experiments.grid import PretrainingJob, Trial
from octcadx.files import atomic_write
from octcadx.operations.import_model import import_model
from octcadx.operations.train import resume, train
from octcadx.progress import ProgressCallback
from octcadx.runs.config import RunConfig
from octcadx.splits.duplicates import store_missing_frame_hashes
from octcadx.splits.leakage import doubtful_scans
from octcadx.study.history import TRAINING_DATA_CHANGES
from octcadx.study.study import Study

Job = PretrainingJob | Trial
# What may change a study without changing what a run would learn from or be tested on.


class ExperimentDir:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._data = folder / "data"

    def take_snapshot(self, study: Study) -> None:
        """Once, so that later labels do not make some cells unlike the others."""
        shutil.rmtree(self.folder, ignore_errors=True)
        store_missing_frame_hashes(study)
        as_of, scans = study.database.last_action(), study.scans.all()
        doubtful = doubtful_scans(study, scans)
        safe = [scan for scan in scans if scan not in doubtful and scan.path.exists()]
        copy_study(study, self._data, safe)
        about = {"as_of": as_of, "left_out": len(scans) - len(safe)}
        atomic_write(self.folder / "snapshot.json", json.dumps(about).encode())

    @property
    def left_out(self) -> int:
        """Scans that may be a test patient's, or whose file was not there."""
        return int(self._snapshot["left_out"])

    def is_behind(self, study: Study) -> bool:
        return study.database.has_changed(TRAINING_DATA_CHANGES, since=self._snapshot["as_of"])

    @property
    def _snapshot(self) -> Any:
        return json.loads((self.folder / "snapshot.json").read_bytes())

    @cached_property
    def sides(self) -> FoldSplitter:
        return FoldSplitter(Study(self._data))

    def outcome(self, job: Job) -> dict[str, Any] | None:
        """Its figures, or its `error`."""
        file = self._file(job, ".json")
        return json.loads(file.read_bytes()) if file.exists() else None

    def forget_failures(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if "error" in (self.outcome(job) or ()):
                self._file(job, ".json").unlink(missing_ok=True)

    def work_once(self, jobs: Sequence[Job], progress: ProgressCallback) -> bool:
        """Do the first job that can be done and that no one else has. False if there is none."""
        for job in jobs:
            parent = job.parent if isinstance(job, Trial) else None
            if self._file(job, ".json").exists() or (parent and not self.outcome(parent)):
                continue
            with suppress(Timeout), FileLock(self._file(job, ".lock"), blocking=False):
                if not self.outcome(job):
                    self._do(job, progress)
                return True
        return False

    def _do(self, job: Job, progress: ProgressCallback) -> None:
        try:
            outcome = (
                self._cell(job, progress)
                if isinstance(job, Trial)
                else self._pretrain(job, progress)
            )
        except Exception as error:  # one cell must not hold up the others
            outcome = {"error": describe_error(error)}
        atomic_write(self._file(job, ".json"), json.dumps(outcome).encode())
        if "error" not in outcome:  # a failed run keeps its checkpoint
            shutil.rmtree(self._file(job, ""))

    def _pretrain(self, job: PretrainingJob, progress: ProgressCallback) -> dict[str, Any]:
        def make(draft: Path) -> None:
            scans = self.sides.scans(job.split)
            copy_study(self.sides.study, draft, scans, {scan.id for scan in scans})

        study = Study(_make(self._file(job, ""), make))
        _train(study, job.config, "pretrained", progress)
        self._file(job, ".octmodel").unlink(missing_ok=True)
        card = export_model(study, self._file(job, ".octmodel"), "pretrained").card
        return {"crops": card.fitted_tiles}

    def _cell(self, job: Trial, progress: ProgressCallback) -> dict[str, Any]:
        if job.parent and "error" in (failed := self.outcome(job.parent) or {}):
            return failed

        def make(draft: Path) -> None:
            scans = self.sides.scans(job.split)
            untaught = self.sides.untaught(
                scans, job.config.task or "patches", job.fraction, job.config.seed
            )
            copy = copy_study(self.sides.study, draft, scans, untaught)
            if job.parent:
                import_model(copy, self._file(job.parent, ".octmodel"))

        study = Study(_make(self._file(job, ""), make))
        _train(study, job.config, "model", progress)
        evaluation, card = evaluation_of(study, "model", progress), study.models.get("model").card
        if evaluation.failures:
            raise UserError(next(iter(evaluation.failures.values())))
        report = evaluation.report
        level = (
            report.get("segmentation") or report["volume" if card.task == "volumes" else "patch"]
        )
        origin, unknown = card.start_weights, "random" if card.starts_at_random else "unverified"
        labels = sum(card.fitted_labels.values()) + sum(card.validation_labels.values())
        return {key: level[key] for key in (*NAMES, "iou", "count") if key in level} | {
            "unread": level.get("unreadable", level.get("inadequate", 0)),
            "labels": labels,
            "backbone": card.backbone,
            "published": card.published,
            "weights": (origin.source or "custom") if origin else unknown,
            "weights_sha256": origin and origin.sha256,
            "synthetic": report["synthetic"],
        }

    def _file(self, job: Job, suffix: str) -> Path:
        return self.folder / "runs" / f"{job.key}{suffix}"


def _make(folder: Path, fill: Callable[[Path], object]) -> Path:
    """A folder that is there only once it is whole."""
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        fill(draft)
        draft.rename(folder)
    return folder


def _train(study: Study, config: RunConfig, name: str, progress: ProgressCallback) -> None:
    """Or go on with it, from its checkpoint."""
    runs = [run for run in study.runs.all() if run.name == name]
    for run in (run for run in runs if not run.ended):  # its process died as it was starting
        study.runs.abandon(run.id)
    if not runs:
        train(study, config.model_copy(update={"name": name}), progress)
    elif runs[-1].state != "finished":
        resume(study, name, progress)
    if left_out := study.runs.named(name).message:  # it would not be like the other runs
        shutil.rmtree(study.folder)
        raise UserError(left_out)
