"""Runs the jobs of a comparison, in a folder that holds a snapshot of the study and the outcomes.

Each job trains in a study of its own, so the usual checks for leakage apply, and no job waits for
another's turn. Any number of processes may work on one folder.
"""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import cast

from filelock import FileLock, Timeout

from octcadx.errors import UserError, describe_error
from octcadx.evaluation.evaluate import run_evaluation
from octcadx.evaluation.results import EvaluationReport, Level
from octcadx.evaluation.tables import METRIC_TITLES
from octcadx.exchange.model_files import export_model
from octcadx.exchange.study_copy import copy_study
from octcadx.experiments.folds import FoldSplitter
from octcadx.experiments.grid import Job, PretrainingJob, Trial
from octcadx.experiments.results import ExperimentJobOutcome
from octcadx.files import atomic_write
from octcadx.operations.import_model import import_model
from octcadx.operations.train import resume, train
from octcadx.progress import ProgressCallback
from octcadx.runs.config import RunConfig
from octcadx.splits.duplicates import store_missing_frame_hashes
from octcadx.splits.leakage import possible_test_scans
from octcadx.study.card import ModelCard
from octcadx.study.history import TRAINING_DATA_CHANGES
from octcadx.study.study import Study


class ExperimentDir:
    """The folder of one comparison."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._data = folder / "data"

    def take_snapshot(self, study: Study) -> None:
        """Copy the study, so that all the jobs use the same data whatever is labelled later."""
        shutil.rmtree(self.folder, ignore_errors=True)
        store_missing_frame_hashes(study)
        as_of, scans = study.database.last_action(), study.scans.all()
        doubtful = possible_test_scans(study, scans)
        safe = [scan for scan in scans if scan not in doubtful and scan.path.exists()]
        copy_study(study, self._data, safe)
        about = {"as_of": as_of, "left_out": len(scans) - len(safe)}
        atomic_write(self.folder / "snapshot.json", json.dumps(about).encode())

    @property
    def left_out(self) -> int:
        """The number of scans skipped, since they may be a test patient's or have no file."""
        return self._snapshot["left_out"]

    def is_stale(self, study: Study) -> bool:
        """Whether the study's scans, labels, masks or pathology have changed since the snapshot."""
        return study.database.has_changed(TRAINING_DATA_CHANGES, since=self._snapshot["as_of"])

    @property
    def _snapshot(self) -> dict[str, int]:
        return dict(json.loads((self.folder / "snapshot.json").read_bytes()))

    @cached_property
    def splitter(self) -> FoldSplitter:
        return FoldSplitter(Study(self._data))

    def outcome(self, job: Job) -> ExperimentJobOutcome | None:
        """Return what the job stored when it ended, or None if it has not ended."""
        file = self._file(job, ".json")
        return json.loads(file.read_bytes()) if file.exists() else None

    def forget_failures(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if "error" in (self.outcome(job) or ()):
                self._file(job, ".json").unlink(missing_ok=True)

    def run_next_job(self, jobs: Sequence[Job], progress: ProgressCallback) -> bool:
        """Run the first job that is ready and not yet taken. Return False if there is none."""
        for job in jobs:
            parent = job.parent if isinstance(job, Trial) else None
            if self._file(job, ".json").exists() or (parent and not self.outcome(parent)):
                continue
            with suppress(Timeout), FileLock(self._file(job, ".lock"), blocking=False):
                if not self.outcome(job):
                    self._run(job, progress)
                return True
        return False

    def _run(self, job: Job, progress: ProgressCallback) -> None:
        try:
            outcome = (
                self._finetune(job, progress)
                if isinstance(job, Trial)
                else self._pretrain(job, progress)
            )
        except Exception as error:  # one job must not hold up the others
            outcome = {"error": describe_error(error)}
        atomic_write(self._file(job, ".json"), json.dumps(outcome).encode())
        if "error" not in outcome:  # a failed run keeps its checkpoint
            shutil.rmtree(self._file(job, ""))

    def _pretrain(self, job: PretrainingJob, progress: ProgressCallback) -> ExperimentJobOutcome:
        def fill(draft: Path) -> None:
            scans = self.splitter.scans(job.split)
            copy_study(self.splitter.study, draft, scans, {scan.id for scan in scans})

        study = Study(_create_atomically(self._file(job, ""), fill))
        _train(study, job.config, "pretrained", progress)
        self._file(job, ".octmodel").unlink(missing_ok=True)
        card = export_model(study, self._file(job, ".octmodel"), "pretrained").card
        return {"crops": card.fitted_tiles}

    def _finetune(self, job: Trial, progress: ProgressCallback) -> ExperimentJobOutcome:
        if job.parent and (parent := self.outcome(job.parent)) and "error" in parent:
            return parent

        def fill(draft: Path) -> None:
            scans = self.splitter.scans(job.split)
            task = job.config.task or "patches"
            unlabelled = self.splitter.scans_to_unlabel(scans, task, job.fraction, job.config.seed)
            copy = copy_study(self.splitter.study, draft, scans, unlabelled)
            if job.parent:
                import_model(copy, self._file(job.parent, ".octmodel"))

        study = Study(_create_atomically(self._file(job, ""), fill))
        _train(study, job.config, "model", progress)
        evaluation, card = run_evaluation(study, "model", progress), study.models.get("model").card
        if evaluation.failures:
            raise UserError(next(iter(evaluation.failures.values())))
        return _trial_outcome(evaluation.report, card)

    def _file(self, job: Job, suffix: str) -> Path:
        return self.folder / "runs" / f"{job.key}{suffix}"


def _trial_outcome(report: EvaluationReport, card: ModelCard) -> ExperimentJobOutcome:
    level: Level = "volume" if card.task == "volumes" else "patch"
    metrics: Mapping[str, object] = report.get("segmentation") or report[level]
    origin, unknown = card.start_weights, "random" if card.starts_at_random else "unverified"
    outcome = {key: metrics[key] for key in (*METRIC_TITLES, "iou", "count") if key in metrics} | {
        "unread": metrics.get("unreadable", metrics.get("inadequate", 0)),
        "labels": sum(card.fitted_labels.values()) + sum(card.validation_labels.values()),
        "backbone": card.backbone,
        "published": card.published,
        "weights": (origin.source or "custom") if origin else unknown,
        "weights_sha256": origin and origin.sha256,
        "synthetic": report["synthetic"],
    }
    return cast(ExperimentJobOutcome, outcome)


def _create_atomically(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Fill a draft folder and then rename it, unless the folder exists already."""
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        fill(draft)
        draft.rename(folder)
    return folder


def _train(study: Study, config: RunConfig, name: str, progress: ProgressCallback) -> None:
    """Train a run, or resume it from its checkpoint."""
    runs = [run for run in study.runs.all() if run.name == name]
    for run in (run for run in runs if not run.ended):  # its process died as it was starting
        study.runs.mark_interrupted(run.id)
    if not runs:
        train(study, config.model_copy(update={"name": name}), progress)
    elif runs[-1].state != "finished":
        resume(study, name, progress)
    if skipped := study.runs.named(name).message:  # with fewer scans, it is not comparable
        shutil.rmtree(study.folder)
        raise UserError(skipped)
