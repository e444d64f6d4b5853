"""A run's recipe: the named one, then what its parent fixes, then its user's options."""

from dataclasses import replace
from typing import Any

from torch import nn

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.learning.networks.backbones import WIDTHS_3D, fixed_size, known_backbone
from octcadx.learning.recipes import default, paper
from octcadx.learning.recipes.recipe import Recipe
from octcadx.runs.config import PretrainConfig, RunConfig
from octcadx.splits.run_planning import dimensions_of, run_task_of
from octcadx.study.card import ModelCard
from octcadx.study.settings import Settings

CONTRASTIVE = ("ctl", "simclr", "simsiam")
_OPTIONS = ("batch", "temperature", "mask", "hidden_share")


def resolve(config: RunConfig, parent: ModelCard | None, settings: Settings) -> Recipe:
    recipe = _named(config, parent)
    backbone = known_backbone(config.backbone or (parent or recipe).backbone)
    if (backbone in WIDTHS_3D) != (recipe.dimensions == 3):
        raise UserError(
            tr(
                "{backbone} is no backbone for work in {dimensions}D.",
                backbone=backbone,
                dimensions=recipe.dimensions,
            )
        )
    form = recipe.input
    if settings.ready_cut and recipe.dimensions == 2:
        size = default.QUICK_READY_CUT_SIZE if config.recipe == "quick" else form.size
        form = form._replace(size=size, crop_first=True)
    if side := fixed_size(backbone):
        form = form._replace(size=side, crop_first=True)
    form = form._replace(size=config.size or form.size, kind=config.input_kind or form.kind)
    published = config.start == "published" or (recipe.published and config.start != "random")
    if parent:
        _refuse_changes(config, backbone, parent)
        form = parent.input._replace(crop_first=form.crop_first)
        published = not parent.starts_at_random
    elif published and backbone in WIDTHS_3D:
        raise UserError(
            tr("{backbone} has no published weights. Start from 'random' ones.", backbone=backbone)
        )

    if config.recipe == "quick" and published and not parent and form.kind == "grey+lbp":
        raise UserError(tr("Frozen published weights cannot use grey+lbp. Choose another recipe."))

    recipe = replace(recipe, backbone=backbone, input=form, published=published)
    if side:  # views and crops keep the one size that it takes
        views = recipe.views and replace(recipe.views, scale=1)
        recipe = replace(recipe, crop=form.size, views=views)
    given = {name: value for name in _OPTIONS if (value := getattr(config, name, None))}
    if config.epochs:
        schedule = "cosine" if recipe.schedule == "cycles" else recipe.schedule
        given |= {"epochs": config.epochs, "tiles_seen": None, "schedule": schedule}
    if config.batch and recipe.optimiser == "lars":  # SimCLR scales its rate to the batch
        given["learning_rate"] = recipe.learning_rate * config.batch / recipe.batch
    return replace(recipe, **given)


def suited_to(encoder: Any, recipe: Recipe, config: RunConfig, parent: ModelCard | None) -> Recipe:
    """Settle the learning rates, which depend on what the encoder is made of."""
    if config.recipe != "paper":
        recipe = _default_rates(encoder, recipe, config, parent)
    if config.learning_rate is None:
        return recipe
    head_rate = recipe.head_rate and recipe.head_rate * config.learning_rate / recipe.learning_rate
    return replace(recipe, learning_rate=config.learning_rate, head_rate=head_rate)


def _default_rates(
    encoder: Any, recipe: Recipe, config: RunConfig, parent: ModelCard | None
) -> Recipe:
    """A default recipe's rate and frozen stages are those of a ResNet with published weights."""
    if recipe.published and recipe.backbone.startswith("resnet") and hasattr(encoder, "layer1"):
        if recipe.input.kind != "grey" and not parent:  # its early stages know only grey images
            return replace(recipe, frozen=())
        if parent and parent.task in CONTRASTIVE and not isinstance(config, PretrainConfig):
            # The full rate would wipe out what pre-training has learnt.
            return replace(recipe, learning_rate=default.LOWER_RATE)
        return recipe
    norms = nn.BatchNorm2d | nn.BatchNorm3d
    has_batch_norm = any(isinstance(module, norms) for module in encoder.modules())
    rate = default.LOWER_RATE if has_batch_norm else default.RATE_WITHOUT_BATCH_NORM
    return replace(recipe, frozen=(), learning_rate=rate, head_rate=3e-3)


def _named(config: RunConfig, parent: ModelCard | None) -> Recipe:
    dimensions, work = dimensions_of(config, parent), run_task_of(config, parent)
    if isinstance(config, PretrainConfig):
        source = paper if config.recipe == "paper" else default
        recipe: Recipe = source.pretraining(config.method, dimensions)
        return recipe
    assert work != "pretraining"
    if config.recipe == "paper":
        return paper.fine_tuning(work, dimensions, parent.task if parent else None)
    return default.fine_tuning(work, dimensions, config.recipe == "quick")


def _refuse_changes(config: RunConfig, backbone: str, parent: ModelCard) -> None:
    for what, asked, fixed in (
        (tr("backbone"), backbone, parent.backbone),
        (tr("input"), config.input_kind, parent.input_kind),
        (tr("size"), config.size, parent.input_size),
    ):
        if asked not in (None, fixed):
            raise UserError(
                tr(
                    "'{parent}' has the {what} {fixed}, which cannot be changed.",
                    parent=config.parent,
                    what=what,
                    fixed=fixed,
                )
            )
