"""Estimates how long a comparison's jobs will take."""

import math
from collections.abc import Sequence
from functools import cache

from octcadx.errors import UserError
from octcadx.experiments.folds import FoldSplitter
from octcadx.experiments.grid import Job, Trial
from octcadx.splits.training_set import WINDOWS_PER_STRIP, training_set

_WINDOWS = 7  # in a typical frame, if they overlap


def estimate_seconds(jobs: Sequence[Job], splitter: FoldSplitter) -> tuple[float, list[str]]:
    """Return the total seconds, and the available GPUs. Refuse a job that is certain to fail."""
    from octcadx.learning.hardware import gpu_names
    from octcadx.learning.trainer.speed import TrainingSpeed

    study, total, speed = splitter.study, 0.0, TrainingSpeed(splitter.study.settings)
    scans_of, data_for = cache(splitter.scans), cache(lambda task: training_set(study, task))
    backbones: dict[str | None, str] = {}
    for job in jobs:
        scans = scans_of(job.split)
        training = [scan for scan in scans if scan.split != "test"]
        frames = sum(scan.frames for scan in training)
        if not isinstance(job, Trial):
            recipe, seconds = speed.estimate(job.config, None)
            windows = _WINDOWS if recipe.overlapping else WINDOWS_PER_STRIP
            tiles = frames if study.settings.ready_cut else frames * windows
        else:
            if len(training) == len(scans):
                raise UserError("Repeats need test patients, and the study has none. Use folds.")
            recipe, seconds = speed.estimate(job.config, job.parent.config if job.parent else None)
            if backbones.setdefault(job.config.backbone, recipe.backbone) != recipe.backbone:
                raise UserError(
                    "The grid's recipes use different backbones. Set backbones in the grid file."
                )
            data = data_for(job.config.task)
            data.require(study.settings)
            tiles, windows = data.tile_count(recipe.input.crop_first)
            tiles = round(tiles * windows * job.fraction * (1 - 1 / (job.split.folds or math.inf)))
            total += sum(scan.frames for scan in scans if scan.split == "test") * seconds
        tiles = max(len(training) if recipe.dimensions == 3 else tiles, 1)
        is_quick = job.config.recipe == "quick"
        total += (tiles / 2 if is_quick else recipe.tiles_trained_on(tiles)) * seconds
    on_gpu = jobs[0].config.device in ("auto", "cuda")
    return total, gpu_names() if on_gpu else []
