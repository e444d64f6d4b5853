"""Working out the recipe of a run."""

from dataclasses import replace
from typing import Any

from torch import nn

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.learning.networks.backbones import WIDTHS_3D, canonical_backbone, fixed_size
from octcadx.learning.pretext import pretraining_recipe
from octcadx.learning.recipes import default, paper
from octcadx.learning.recipes.recipe import Recipe
from octcadx.runs.config import PretrainConfig, RunConfig
from octcadx.runs.methods import METHODS
from octcadx.runs.planning import dimensions_of, run_task_of
from octcadx.study.card import ModelCard
from octcadx.study.settings import Settings

_OPTIONS = ("batch", "temperature", "mask", "hidden_share")


def resolve(config: RunConfig, parent: ModelCard | None, settings: Settings) -> Recipe:
    """Start from the named recipe, then apply what the parent fixes, then the user's options."""
    recipe = _base_recipe(config, parent)
    backbone = canonical_backbone(config.backbone or (parent or recipe).backbone)
    if (backbone in WIDTHS_3D) != (recipe.dimensions == 3):
        raise UserError(
            tr(
                "The backbone {backbone} does not work in {dimensions}D. Choose another backbone.",
                backbone=backbone,
                dimensions=recipe.dimensions,
            )
        )
    spec = recipe.input
    if settings.ready_cut and recipe.dimensions == 2:
        size = default.QUICK_READY_CUT_SIZE if config.recipe == "quick" else spec.size
        spec = spec._replace(size=size, crop_first=True)
    if side := fixed_size(backbone):
        spec = spec._replace(size=side, crop_first=True)
    spec = spec._replace(size=config.size or spec.size, kind=config.input_kind or spec.kind)
    pretrained = config.start == "published" or (recipe.published and config.start != "random")
    if parent:
        _refuse_changes(config, backbone, parent)
        spec = parent.input._replace(crop_first=spec.crop_first)
        pretrained = not parent.starts_at_random
    elif pretrained and backbone in WIDTHS_3D:
        raise UserError(
            tr(
                "{backbone} has no pretrained weights. Start from 'random' weights.",
                backbone=backbone,
            )
        )

    if config.recipe == "quick" and pretrained and not parent and spec.kind == "grey+lbp":
        raise UserError(
            tr(
                "The 'quick' recipe does not train the pretrained weights, so it cannot use "
                "grey+lbp input. Choose another recipe."
            )
        )

    recipe = replace(recipe, backbone=backbone, input=spec, published=pretrained)
    if side:  # the backbone takes one size only, so views and crops must keep that size
        views = recipe.views and replace(recipe.views, scale=1)
        recipe = replace(recipe, crop=spec.size, views=views)
    if spec.crop_first:
        recipe = default.for_single_windows(recipe)
    overrides = {name: value for name in _OPTIONS if (value := getattr(config, name, None))}
    if config.epochs:
        schedule = "cosine" if recipe.schedule == "cycles" else recipe.schedule
        overrides |= {"epochs": config.epochs, "tiles_seen": None, "schedule": schedule}
    if config.batch and recipe.optimiser == "lars":  # SimCLR scales its rate to the batch
        overrides["learning_rate"] = recipe.learning_rate * config.batch / recipe.batch
    return replace(recipe, **overrides)


def with_learning_rates(
    encoder: Any, recipe: Recipe, config: RunConfig, parent: ModelCard | None
) -> Recipe:
    """Return the recipe with its final learning rates, which depend on the encoder's layers."""
    if config.recipe != "paper":
        recipe = _default_rates(encoder, recipe, config, parent)
    if config.learning_rate is None:
        return recipe
    head_rate = recipe.head_rate and recipe.head_rate * config.learning_rate / recipe.learning_rate
    return replace(recipe, learning_rate=config.learning_rate, head_rate=head_rate)


def _default_rates(
    encoder: Any, recipe: Recipe, config: RunConfig, parent: ModelCard | None
) -> Recipe:
    """Adjust a default recipe, whose rate and frozen stages suit a pretrained ResNet."""
    if recipe.published and recipe.backbone.startswith("resnet") and hasattr(encoder, "layer1"):
        if recipe.input.kind != "grey" and not parent:  # the frozen stages only know grey images
            return replace(recipe, frozen=())
        method = METHODS.get(parent.task) if parent else None
        if method and method.family == "contrastive" and not isinstance(config, PretrainConfig):
            # The full rate would wipe out what pre-training has learnt.
            return replace(recipe, learning_rate=default.LOWER_RATE)
        return recipe
    norms = nn.BatchNorm2d | nn.BatchNorm3d
    has_batch_norm = any(isinstance(module, norms) for module in encoder.modules())
    rate = default.LOWER_RATE if has_batch_norm else default.RATE_WITHOUT_BATCH_NORM
    return replace(recipe, frozen=(), learning_rate=rate, head_rate=3e-3)


def _base_recipe(config: RunConfig, parent: ModelCard | None) -> Recipe:
    dimensions, task = dimensions_of(config, parent), run_task_of(config, parent)
    if isinstance(config, PretrainConfig):
        return pretraining_recipe(config.method, config.recipe, dimensions)
    assert task != "pretraining"
    if config.recipe == "paper":
        return paper.fine_tuning(task, dimensions, METHODS.get(parent.task) if parent else None)
    return default.fine_tuning(task, dimensions, config.recipe)


def _refuse_changes(config: RunConfig, backbone: str, parent: ModelCard) -> None:
    for option, asked, fixed in (
        (tr("backbone"), backbone, parent.backbone),
        (tr("input"), config.input_kind, parent.input_kind),
        (tr("size"), config.size, parent.input_size),
    ):
        if asked not in (None, fixed):
            raise UserError(
                tr(
                    "The {option} of the model '{parent}' is {value}. A run that starts from "
                    "this model must use the same {option}.",
                    parent=config.parent,
                    option=option,
                    value=fixed,
                )
            )
