"""Pre-training and fine-tuning as calls that wait for their model."""

import time
from typing import Any

from pydantic import ValidationError

from octcadx.errors import UserError, describe_error
from octcadx.operations.training_worker import TrainingWorker
from octcadx.progress import ProgressCallback, no_progress
from octcadx.runs.config import FinetuneConfig, PretrainConfig, PretrainMethod, RunConfig
from octcadx.splits.run_planning import queue_run
from octcadx.study.models import Model
from octcadx.study.runs import Run
from octcadx.study.study import Study

_POLL_SECONDS = 0.2


def pretrain(
    study: Study, method: PretrainMethod, progress: ProgressCallback = no_progress, **options: Any
) -> Model:
    """Train an encoder on the training patients' scans. `options` are PretrainConfig's fields."""
    return train(study, _validated(PretrainConfig, options | {"method": method}), progress)


def finetune(study: Study, progress: ProgressCallback = no_progress, **options: Any) -> Model:
    """Train a model on the training patients' labels. `options` are FinetuneConfig's fields."""
    return train(study, _validated(FinetuneConfig, options), progress)


def train(study: Study, config: RunConfig, progress: ProgressCallback = no_progress) -> Model:
    return _perform(study, queue_run(study, config), progress)


def resume(study: Study, name: str, progress: ProgressCallback = no_progress) -> Model:
    """Go on with a run that was interrupted, cancelled or held, or that failed."""
    return _perform(study, study.runs.requeue(study.runs.named(name)), progress)


def _validated(kind: type[RunConfig], options: dict[str, Any]) -> RunConfig:
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        raise UserError(describe_error(error)) from error


def _perform(study: Study, run: Run, progress: ProgressCallback) -> Model:
    if run.config.devices > 1:  # Fabric would run the caller's whole script again for each
        _follow(TrainingWorker(study, run), run.steps()[1], progress)
    else:
        with study.runs.performing(run, progress) as report:
            from octcadx.learning.trainer.trainer import train_run

            train_run(study, run, report)
    return next(model for model in study.models.all() if model.id == run.id)


def _follow(worker: TrainingWorker, position: int, progress: ProgressCallback) -> None:
    try:
        while True:
            run = worker.poll()
            steps, position = run.steps(position)
            for step in steps:
                progress(step)
            if run.ended:
                break
            time.sleep(_POLL_SECONDS)
    except BaseException:
        worker.cancel()
        raise
    if run.state != "finished":
        raise UserError(run.message)
