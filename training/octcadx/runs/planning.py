"""What a run's configuration and its parent model imply: the dimensions and the task."""

from typing import Literal, Protocol

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.runs.config import FinetuneTask, PretrainConfig, RunConfig
from octcadx.runs.methods import METHODS


class ParentCard(Protocol):
    """The fields of the parent's model card that planning reads."""

    @property
    def dimensions(self) -> int: ...
    @property
    def regions(self) -> tuple[int, ...]: ...


def dimensions_of(config: RunConfig, parent: ParentCard | None) -> int:
    """Return 2 or 3. A parent model fixes the dimensions of the runs that start from it."""
    if parent and config.dimensions not in (None, parent.dimensions):
        raise UserError(
            tr(
                "The model '{parent}' is a {dimensions}D model, so a "
                "run that starts from it must also be {dimensions}D.",
                parent=config.parent,
                dimensions=parent.dimensions,
            )
        )
    implied = "unet3d" in (config.backbone or "") or getattr(config, "task", None) == "volumes"
    return parent.dimensions if parent else config.dimensions or (3 if implied else 2)


def run_task_of(
    config: RunConfig, parent: ParentCard | None
) -> FinetuneTask | Literal["pretraining"]:
    """Return what the run learns from. Options that contradict each other raise `UserError`."""
    is_3d = dimensions_of(config, parent) == 3
    if isinstance(config, PretrainConfig):
        if is_3d and not METHODS[config.method].works_in_3d:
            raise UserError(
                tr(
                    "The method {method} does not work in 3D. "
                    "Choose another method, or train in 2D.",
                    method=config.method,
                )
            )
        return "pretraining"
    classification: FinetuneTask = "volumes" if is_3d else "patches"
    task = config.task or ("segmentation" if parent and parent.regions else classification)
    if task not in (classification, "segmentation"):
        if is_3d:
            raise UserError(
                tr(
                    "A 3D network classifies volumes, not "
                    "patches. To classify patches, train in 2D."
                )
            )
        raise UserError(
            tr("A 2D network classifies patches, not volumes. To classify volumes, train in 3D.")
        )
    if task != "patches" and config.recipe == "accurate":
        raise UserError(
            tr("The 'accurate' recipe can only classify patches. Use the 'default' recipe.")
        )
    if task == "segmentation" and config.recipe == "quick":
        raise UserError(
            tr(
                "The 'quick' recipe can only classify. For "
                "segmentation, use the 'default' or 'paper' recipe."
            )
        )
    if task == "volumes" and config.recipe == "quick" and parent is None:
        raise UserError(
            tr(
                "The 'quick' recipe does not train the network, and a "
                "3D network starts from random weights. Use the "
                "'default' recipe, or start from a pre-trained model."
            )
        )
    if config.recipe == "quick" and config.learning_rate:
        raise UserError(
            tr(
                "The 'quick' recipe has no learning rate, because it solves for the last "
                "layer directly. Remove the learning rate, or choose another recipe."
            )
        )
    return task
