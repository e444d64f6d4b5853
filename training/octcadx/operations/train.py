"""Pre-training and fine-tuning, as functions that wait until the model is trained."""

import time
from typing import Any

from octcadx.errors import UserError, parse_options
from octcadx.operations.run_queue import queue_run
from octcadx.operations.training_worker import TrainingWorker
from octcadx.progress import ProgressCallback, no_progress
from octcadx.runs.config import FinetuneConfig, PretrainConfig, PretrainMethod, RunConfig
from octcadx.study.models import Model
from octcadx.study.runs import Run
from octcadx.study.study import Study

_POLL_SECONDS = 0.2


def pretrain(
    study: Study, method: PretrainMethod, progress: ProgressCallback = no_progress, **options: Any
) -> Model:
    """Pre-train an encoder on the training patients' scans, without labels.

    Args:
        method: The self-supervised method, such as "ctl" or "outpainting".
        options: Fields of `PretrainConfig`, such as `name` and `epochs`.

    Returns:
        The pre-trained model. It gives no verdicts: pass its name to `finetune` as `start`.
    """
    return train(study, parse_options(PretrainConfig, options | {"method": method}), progress)


def finetune(study: Study, progress: ProgressCallback = no_progress, **options: Any) -> Model:
    """Train a model on the training patients' patch labels, pathology or masks.

    Args:
        options: Fields of `FinetuneConfig`, such as `recipe`, `start`, `task` and `epochs`.

    Returns:
        The trained model. Its `active` field says whether the study now uses it.
    """
    return train(study, parse_options(FinetuneConfig, options), progress)


def train(study: Study, config: RunConfig, progress: ProgressCallback = no_progress) -> Model:
    return _train_and_wait(study, queue_run(study, config), progress)


def resume(study: Study, name: str, progress: ProgressCallback = no_progress) -> Model:
    """Continue the run with this name from its last checkpoint, and return its model.

    The run may have been interrupted, cancelled or held, or it may have failed.
    """
    return _train_and_wait(study, study.runs.requeue(study.runs.named(name)), progress)


def _train_and_wait(study: Study, run: Run, progress: ProgressCallback) -> Model:
    if run.config.devices > 1:  # Fabric would run the caller's whole script again for each
        _wait_for_worker(TrainingWorker(study, run), run.steps()[1], progress)
    else:
        with study.runs.executing(run, progress) as report:
            from octcadx.learning.trainer.trainer import train_run

            train_run(study, run, report)
    return next(model for model in study.models.all() if model.id == run.id)


def _wait_for_worker(worker: TrainingWorker, position: int, progress: ProgressCallback) -> None:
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
