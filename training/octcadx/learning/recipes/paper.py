"""The recipes of the papers. A comment marks each setting that a paper leaves unspecified.

The CTL paper is Chen, Wang and Ma, arXiv 2108.05081.
The thesis is Sodha, Arizona State University, 2020.
"""

import math
from dataclasses import replace

from octcadx.imaging.inputs import InputSpec
from octcadx.learning.recipes.recipe import Augmentations, Recipe
from octcadx.runs.config import FinetuneTask
from octcadx.runs.methods import MethodSpec

# The size of 224 is from the authors' code.
_TEXTURE = InputSpec(224, crop_first=True, kind="lbp", scaling="min-max")
_GREY = InputSpec(224, crop_first=True, kind="grey", scaling="z-score")

CTL = Recipe(
    backbone="resnet101",
    published=False,
    input=_TEXTURE,
    overlapping=True,
    views=Augmentations(tilt=math.pi, upside_down=True),  # unspecified: the range of the rotation
    projection=(512, 128),
    projection_norm=False,
    temperature=0.5,  # from the authors' code
    optimiser="adam",
    learning_rate=1e-2,
    weight_decay=1e-6,
    schedule="constant",
    batch=32,
    epochs=150,
)

CTL_FINE_TUNING = replace(
    CTL, views=None, optimiser="sgd", learning_rate=5e-3, momentum=0.9, weight_decay=0
)

# Crops of 8% of the area and up, and the grey counterparts of colour jitter and blur.
_SIMCLR_VIEWS = Augmentations(sides=(math.sqrt(0.08), 1), roams=True, gain=0.6, blur=2)

SIMCLR = replace(
    CTL,
    input=_GREY,
    views=_SIMCLR_VIEWS,
    projection=(2048, 128),
    projection_norm=True,
    temperature=0.1,
    optimiser="lars",
    learning_rate=0.3 * 32 / 256,
    momentum=0.9,
    schedule="cosine",
    warm_up=10 / 150,
)

SIMSIAM = replace(
    SIMCLR,
    projection=(512, 2048),
    optimiser="sgd",
    learning_rate=0.05,
    weight_decay=1e-4,
    warm_up=0,
)

CONTEXT_RESTORATION = replace(
    CTL,
    input=_GREY,
    views=None,
    crop=224,
    learning_rate=1e-3,  # unspecified: Adam's usual rate
    weight_decay=0,
)

OUTPAINTING = Recipe(
    backbone="resnet18",
    published=False,
    input=InputSpec(224, crop_first=True, kind="grey", scaling="min-max"),  # unspecified: size
    overlapping=True,
    views=Augmentations(sides=(0.7, 1.3)),  # unspecified: the crops' range of sizes
    crop=160,  # unspecified
    mask="random",
    hidden_share=0.25,
    optimiser="sgd",
    learning_rate=1.0,
    momentum=0,  # unspecified
    schedule="plateau",
    batch=32,  # unspecified
    epochs=150,  # unspecified: the thesis stops early
)

OUTPAINTING_3D = replace(
    OUTPAINTING,
    backbone="unet3d",
    input=OUTPAINTING.input._replace(size=128, crop_first=False),  # unspecified: size
    crop=64,  # 64 × 64 pixels, and up to 32 frames deep
    batch=6,  # unspecified
)


def fine_tuning(task: FinetuneTask, dimensions: int, parent: MethodSpec | None) -> Recipe:
    """Use the CTL paper's recipe for patches, unless the parent's method is from the thesis."""
    if task == "patches" and not (parent and parent.publication == "thesis"):
        return CTL_FINE_TUNING
    thesis = OUTPAINTING if dimensions == 2 else OUTPAINTING_3D
    spec = thesis.input._replace(crop_first=task == "patches")
    return replace(
        thesis, input=spec, views=None, optimiser="adam", learning_rate=1e-3, momentum=0.9
    )
