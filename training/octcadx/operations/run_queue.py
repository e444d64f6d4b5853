"""Checking a training run and adding it to the study's queue. This needs no torch."""

from octcadx.runs.config import RunConfig
from octcadx.runs.planning import run_task_of
from octcadx.splits.parent_model import parent_model
from octcadx.splits.training_set import training_set
from octcadx.study.runs import Run
from octcadx.study.study import Study


def queue_run(study: Study, config: RunConfig) -> Run:
    """Queue a run, or raise `UserError` now if it could only fail later.

    If a run with the same configuration and data was killed, that run is queued to resume instead.
    """
    parent_is_queued = any(run.name == config.parent and not run.ended for run in study.runs.all())
    if not parent_is_queued:
        parent = parent_model(study, config)
        task = run_task_of(config, parent.card if parent else None)
        training_set(study, task).require(study.settings)
    interrupted = study.runs.find_interrupted(config)
    return study.runs.requeue(interrupted) if interrupted else study.runs.create(config)
