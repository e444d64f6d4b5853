"""Estimates how long a run would take on this computer."""

from octcadx.runs.config import FinetuneConfig
from octcadx.splits.training_set import training_set
from octcadx.study.study import Study

_SECONDS_PER_FRAME_READ = 0.01
# Augmentation, the optimiser and validation, relative to the network's own work.
_OVERHEAD = 1.3


def fine_tuning_seconds(study: Study, config: FinetuneConfig) -> float:
    """Time a training step, and scale it to a run on the study's patch labels."""
    from octcadx.learning.trainer.speed import TrainingSpeed

    recipe, seconds = TrainingSpeed(study.settings).estimate(config, None)
    data = training_set(study)
    tiles, windows_per_tile = data.tile_count(recipe.input.crop_first)
    windows = recipe.tiles_trained_on(tiles) * windows_per_tile
    frames = sum(scan.frames for scan in data.labelled)
    return _OVERHEAD * windows * seconds + frames * (_SECONDS_PER_FRAME_READ + seconds)
