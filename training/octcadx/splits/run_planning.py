"""What a run's configuration asks for, as far as can be told without torch."""

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.runs.config import PretrainConfig, RunConfig
from octcadx.splits.leakage import refuse_leaks
from octcadx.splits.training_set import RunTask, training_set
from octcadx.study.card import ModelCard
from octcadx.study.models import Model
from octcadx.study.runs import Run
from octcadx.study.study import Study


def dimensions_of(config: RunConfig, parent: ModelCard | None) -> int:
    if parent and config.dimensions not in (None, parent.dimensions):
        raise UserError(
            tr(
                "'{parent}' works in {dimensions}D, which cannot be changed.",
                parent=config.parent,
                dimensions=parent.dimensions,
            )
        )
    implied = "unet3d" in (config.backbone or "") or getattr(config, "task", None) == "volumes"
    return parent.dimensions if parent else config.dimensions or (3 if implied else 2)


def run_task_of(config: RunConfig, parent: ModelCard | None) -> RunTask:
    solid = dimensions_of(config, parent) == 3
    if isinstance(config, PretrainConfig):
        if solid and not config.works_in_3d:
            raise UserError(tr("{method} does not work in 3D.", method=config.method))
        return "pretraining"
    classifying: RunTask = "volumes" if solid else "patches"
    work = config.task or ("segmentation" if parent and parent.regions else classifying)
    if work not in (classifying, "segmentation"):
        if solid:
            raise UserError(tr("A network in 3D classifies volumes, not patches."))
        raise UserError(tr("A network in 2D classifies patches, not volumes."))
    if work == "segmentation" and config.recipe == "quick":
        raise UserError(
            tr("The 'quick' recipe only classifies. Segment with 'default' or 'paper'.")
        )
    if work == "volumes" and config.recipe == "quick" and parent is None:
        raise UserError(
            tr(
                "The 'quick' recipe does not train the network, and a 3D network starts from "
                "random weights. Use the 'default' recipe, or start from a pre-trained model."
            )
        )
    if config.recipe == "quick" and config.learning_rate:
        raise UserError(
            tr("The 'quick' recipe solves for its one layer, and has no learning rate.")
        )
    return work


def parent_of(study: Study, config: RunConfig) -> Model | None:
    if config.parent is None:
        return None
    parent = study.models.get(config.parent)
    refuse_leaks(study, parent)
    return parent


def queue_run(study: Study, config: RunConfig) -> Run:
    """Refuse at once what could only fail later. The same run, if it was killed, goes on."""
    parent_is_queued = any(run.name == config.parent and not run.ended for run in study.runs.all())
    if not parent_is_queued:
        parent = parent_of(study, config)
        work = run_task_of(config, parent.card if parent else None)
        training_set(study, work).require(study.settings)
    twin = study.runs.interrupted_twin(config)
    return study.runs.requeue(twin) if twin else study.runs.create(config)
