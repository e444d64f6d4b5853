"""The fine-tuning recipes' settings. docs/method.md says how they were chosen."""

import math

BACKBONE = "resnet18.a1_in1k"
# A 600-pixel window at 192 makes the stride of 100 exactly one feature cell.
STRIP_INPUT = 192
PATCH_INPUT = 224

FROZEN_MODULES = ("conv1", "bn1", "layer1")
LEARNING_RATE = 4e-3
HEAD_LEARNING_RATE = 2e-2
WEIGHT_DECAY = 0.01
WARM_UP = 0.2
LABEL_SMOOTHING = 0.05
BATCH_SQUARES = 16
"""A batch's area: 16 patches, or 8 strips that are twice as wide."""

QUICK_PENALTY = 10.0
QUICK_ITERATIONS = 150


def default_epochs(tiles: int) -> int:
    """About 3,000 tiles seen, but never fewer than 4 passes nor more than 30."""
    return min(max(math.ceil(3000 / tiles), 4), 30)
