"""What a comparison's runs will take."""

import math
from collections.abc import Sequence
from functools import cache

from octcadx.errors import UserError
from octcadx.experiments.directory import Job
from octcadx.experiments.folds import FoldSplitter
from octcadx.experiments.grid import Trial
from octcadx.splits.training_set import training_set

# Of the usual frame.
_WINDOWS_APART, _WINDOWS = 2, 7


def seconds_for(jobs: Sequence[Job], sides: FoldSplitter) -> tuple[float, list[str]]:
    """With the GPUs that there are. It refuses a run that could only fail."""
    from octcadx.learning.hardware import gpu_names
    from octcadx.learning.trainer.speed import TrainingSpeed

    study, total, pace = sides.study, 0.0, TrainingSpeed(sides.study.settings)
    scans_of, work_set = cache(sides.scans), cache(lambda work: training_set(study, work))
    backbones: dict[str | None, str] = {}
    for job in jobs:
        scans = scans_of(job.split)
        training = [scan for scan in scans if scan.split != "test"]
        frames = sum(scan.frames for scan in training)
        if not isinstance(job, Trial):
            recipe, seconds = pace.of(job.config, None)
            windows = _WINDOWS if recipe.overlapping else _WINDOWS_APART
            tiles = frames if study.settings.ready_cut else frames * windows
        else:
            if len(training) == len(scans):
                raise UserError("The study has no test patients to repeat on. Use folds.")
            recipe, seconds = pace.of(job.config, job.parent.config if job.parent else None)
            if backbones.setdefault(job.config.backbone, recipe.backbone) != recipe.backbone:
                raise UserError("The grid's recipes have different backbones. Name the backbones.")
            whole = work_set(job.config.task)
            whole.require(study.settings)
            targets = [one for some in whole.labelled.values() for one in some]
            if job.config.task == "patches" and not recipe.input.crop_first:
                strips = {
                    (s.id, t.window[0]) for s, x in whole.labelled.items() for t in x if t.window
                }
                tiles = _WINDOWS_APART * len(strips)
            else:
                tiles = len(targets)
            tiles = round(tiles * job.fraction * (1 - 1 / (job.split.folds or math.inf)))
            total += sum(scan.frames for scan in scans if scan.split == "test") * seconds
        tiles = max(len(training) if recipe.dimensions == 3 else tiles, 1)
        passes = 0.5 if job.config.recipe == "quick" else recipe.epochs_for(tiles)
        total += passes * tiles * seconds
    on_gpu = jobs[0].config.device in ("auto", "cuda")
    return total, gpu_names() if on_gpu else []
