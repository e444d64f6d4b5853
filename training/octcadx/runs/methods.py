"""The table of pre-training methods.

The configuration's choices and checks, the recipes and the trainer all follow from this table.
To add a method, write its task in a new file in `learning/pretext/`, and add a row here.
"""

from dataclasses import dataclass
from typing import Literal

from octcadx.language import tr_noop

MethodOption = Literal["mask", "hidden_share", "temperature"]
"""The fields of `PretrainConfig` that apply to some methods only."""


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    """One self-supervised pre-training method.

    Its task and recipes are written as `module:name`, relative to `octcadx.learning`, so that
    reading the table does not load torch.
    """

    name: str
    """What a user types. Model cards and runs store it, so it must never change."""
    title: str
    """The name to display, through `tr`."""
    family: Literal["contrastive", "restoration", "prediction"]
    """Whether it compares two views of a patch, restores a crop, or predicts a transform."""
    task: str
    """A subclass of `TrainingTask` that is built from an encoder and a recipe."""
    default_recipe: str
    paper_recipe: str
    publication: Literal["CTL paper", "thesis"]
    """The publication whose settings the 'paper' recipe uses to fine-tune from this method."""
    works_in_3d: bool = False
    """If true, each recipe has a 3D counterpart whose name ends in `_3D`."""
    options: tuple[MethodOption, ...] = ()
    aliases: tuple[str, ...] = ()
    """Other spellings that a comparison's grid accepts."""


_ROWS = (
    MethodSpec(
        name="ctl",
        title=tr_noop("CTL"),
        family="contrastive",
        task="pretext.contrast:ContrastiveTask",
        default_recipe="recipes.default:CTL",
        paper_recipe="recipes.paper:CTL",
        publication="CTL paper",
        options=("temperature",),
    ),
    MethodSpec(
        name="outpainting",
        title=tr_noop("out-painting"),
        family="restoration",
        task="pretext.in_out_painting:Outpainting",
        default_recipe="recipes.default:RESTORATION",
        paper_recipe="recipes.paper:OUTPAINTING",
        publication="thesis",
        works_in_3d=True,
        options=("mask", "hidden_share"),
        aliases=("out-painting",),
    ),
    MethodSpec(
        name="simclr",
        title=tr_noop("SimCLR"),
        family="contrastive",
        task="pretext.contrast:ContrastiveTask",
        default_recipe="recipes.default:CONTRASTIVE",
        paper_recipe="recipes.paper:SIMCLR",
        publication="CTL paper",
        options=("temperature",),
    ),
    MethodSpec(
        name="simsiam",
        title=tr_noop("SimSiam"),
        family="contrastive",
        task="pretext.simsiam:SimSiam",
        default_recipe="recipes.default:SIMSIAM",
        paper_recipe="recipes.paper:SIMSIAM",
        publication="CTL paper",
    ),
    MethodSpec(
        name="context-restoration",
        title=tr_noop("context restoration"),
        family="restoration",
        task="pretext.context_restoration:ContextRestoration",
        default_recipe="recipes.default:RESTORATION",
        paper_recipe="recipes.paper:CONTEXT_RESTORATION",
        publication="CTL paper",
        aliases=("cr",),
    ),
    MethodSpec(
        name="inpainting",
        title=tr_noop("in-painting"),
        family="restoration",
        task="pretext.in_out_painting:Inpainting",
        default_recipe="recipes.default:RESTORATION",
        paper_recipe="recipes.paper:OUTPAINTING",
        publication="thesis",
        works_in_3d=True,
        options=("mask", "hidden_share"),
        aliases=("in-painting",),
    ),
    MethodSpec(
        name="autoencoder",
        title=tr_noop("autoencoder"),
        family="restoration",
        task="pretext.autoencoder:Autoencoder",
        default_recipe="recipes.default:RESTORATION",
        paper_recipe="recipes.paper:OUTPAINTING",
        publication="thesis",
        works_in_3d=True,
    ),
    MethodSpec(
        name="rotation",
        title=tr_noop("rotation prediction"),
        family="prediction",
        task="pretext.rotation:RotationTask",
        default_recipe="recipes.default:ROTATION",
        paper_recipe="recipes.paper:OUTPAINTING",
        publication="thesis",
    ),
)
METHODS = {method.name: method for method in _ROWS}
"""The methods by name, in the order in which they are offered."""
