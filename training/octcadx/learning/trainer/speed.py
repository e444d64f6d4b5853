"""Estimates of training time on this computer."""

import time
from functools import cache
from typing import Any

import torch

from octcadx.imaging.inputs import InputSpec
from octcadx.learning.hardware import choose_device
from octcadx.learning.networks.backbones import make_encoder
from octcadx.learning.networks.network import Network
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.recipes.resolving import resolve, with_learning_rates
from octcadx.runs.config import PretrainConfig, RunConfig
from octcadx.runs.methods import METHODS
from octcadx.study.card import ModelCard
from octcadx.study.settings import Settings

_FRAMES = 10
# The cost of a tile, relative to running the encoder on one window.
_TWO_VIEW_COST, _DECODER_COST = 2, 2.5


class TrainingSpeed:
    """Estimates how fast runs will train, by timing a step of each backbone on dummy input."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._timed = cache(_seconds_per_window)
        self._encoder = cache(make_encoder)

    def estimate(self, config: RunConfig, parent: PretrainConfig | None) -> tuple[Recipe, float]:
        """Return a run's recipe and its seconds per tile. The parent need not be trained yet."""
        card = None
        if parent:
            parent_recipe = resolve(parent, None, self._settings)
            size, crop_first, kind, scaling, _ = parent_recipe.input
            fields: dict[str, Any] = {"input_size": size, "input_kind": kind, "scaling": scaling}
            fields |= {"dimensions": parent_recipe.dimensions, "published": parent_recipe.published}
            card = ModelCard.model_construct(
                task=parent.method, backbone=parent_recipe.backbone, crop_first=crop_first, **fields
            )
        recipe = resolve(config, card, self._settings)
        recipe = with_learning_rates(
            self._encoder(recipe.backbone, recipe.input), recipe, config, card
        )
        cost = _DECODER_COST if getattr(config, "task", None) == "segmentation" else 1
        if isinstance(config, PretrainConfig) and METHODS[config.method].family == "contrastive":
            cost = _TWO_VIEW_COST * (recipe.views.scale if recipe.views else 1) ** 2
        elif isinstance(config, PretrainConfig):
            cost = _DECODER_COST * min(recipe.crop / recipe.input.size, 1) ** 2
        return recipe, cost * self._timed(
            recipe.backbone, recipe.input, recipe.frozen, config.device
        )


def _seconds_per_window(
    backbone: str, spec: InputSpec, frozen: tuple[str, ...], wanted: str
) -> float:
    device, network = choose_device(wanted), Network(make_encoder(backbone, spec), spec)
    for name in frozen:
        network.encoder.get_submodule(name).requires_grad_(False)
    count, frames = 4 if device.type == "cpu" else 16, (_FRAMES,) * (network.dimensions - 2)
    tiles = torch.ones(count, len(spec.channels), *frames, spec.size, spec.size, device=device)
    network.to(device).train()
    for _ in range(2):  # the first step is slow, so the second is timed
        started = time.perf_counter()
        network.pooled(tiles).sum().backward()
        next(network.parameters()).sum().item()  # waits for the GPU
    return (time.perf_counter() - started) / count
