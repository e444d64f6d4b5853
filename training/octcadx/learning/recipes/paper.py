"""The papers' settings. A remark marks each that a paper leaves open.

CTL: Chen, Wang and Ma, arXiv 2108.05081. The thesis: Sodha, Arizona State University, 2020.
"""

import math
from dataclasses import replace

from octcadx.imaging.inputs import InputSpec
from octcadx.learning.recipes.recipe import Augmentations, Recipe
from octcadx.runs.config import FinetuneTask, PretrainMethod

_TEXTURE = InputSpec(
    224, crop_first=True, kind="lbp", scaling="min-max"
)  # 224: the authors' program
_GREY = InputSpec(224, crop_first=True, kind="grey", scaling="z-score")

CTL = Recipe(
    backbone="resnet101",
    published=False,
    input=_TEXTURE,
    overlapping=True,
    views=Augmentations(tilt=math.pi, upside_down=True),  # open: the range of the rotation
    projection=(512, 128),
    projection_norm=False,
    temperature=0.5,  # the authors' program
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
    learning_rate=1e-3,  # open: Adam's usual rate
    weight_decay=0,
)

OUTPAINTING = Recipe(
    backbone="resnet18",
    published=False,
    input=InputSpec(224, crop_first=True, kind="grey", scaling="min-max"),  # open: the scale
    overlapping=True,
    views=Augmentations(sides=(0.7, 1.3)),  # open: the crops' range of sizes
    crop=160,  # open
    mask="random",
    hidden_share=0.25,
    optimiser="sgd",
    learning_rate=1.0,
    momentum=0,  # open
    schedule="plateau",
    batch=32,  # open
    epochs=150,  # open: it stops early
)

OUTPAINTING_3D = replace(
    OUTPAINTING,
    backbone="unet3d",
    input=OUTPAINTING.input._replace(size=128, crop_first=False),  # open: the scale
    crop=64,  # by 64, by as many frames as there are, up to 32
    batch=6,  # open
)


def pretraining(method: PretrainMethod, dimensions: int) -> Recipe:
    of_the_ctl_paper = {
        "ctl": CTL,
        "simclr": SIMCLR,
        "simsiam": SIMSIAM,
        "context-restoration": CONTEXT_RESTORATION,
    }
    return of_the_ctl_paper.get(method, OUTPAINTING if dimensions == 2 else OUTPAINTING_3D)


def fine_tuning(task: FinetuneTask, dimensions: int, parent: str | None) -> Recipe:
    """The CTL paper's for patches, unless the parent's method is one of the thesis's."""
    if task == "patches" and parent not in ("outpainting", "inpainting", "autoencoder", "rotation"):
        return CTL_FINE_TUNING
    thesis = OUTPAINTING if dimensions == 2 else OUTPAINTING_3D
    form = thesis.input._replace(crop_first=task == "patches")
    return replace(
        thesis, input=form, views=None, optimiser="adam", learning_rate=1e-3, momentum=0.9
    )
