"""How long training takes on this computer, from a few steps on noise."""

import time
from functools import cache
from typing import Any

import torch

from octcadx.imaging.inputs import InputSpec
from octcadx.learning.hardware import choose_device
from octcadx.learning.networks.backbones import make_encoder
from octcadx.learning.networks.network import Network
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.recipes.resolving import CONTRASTIVE, resolve, suited_to
from octcadx.runs.config import PretrainConfig, RunConfig
from octcadx.study.card import ModelCard
from octcadx.study.settings import Settings

_FRAMES = 10
# A tile's work, as a multiple of the encoder's on one window: two views, or a decoder too.
_CONTRAST, _DECODER = 2, 2.5


class TrainingSpeed:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._timed = cache(_seconds_a_window)
        self._encoder = cache(make_encoder)

    def of(self, config: RunConfig, parent: PretrainConfig | None) -> tuple[Recipe, float]:
        """A run's recipe, and its seconds for a tile. Its parent need not be trained yet."""
        card = None
        if parent:
            first = resolve(parent, None, self._settings)
            size, crop_first, kind, scaling = first.input
            form: dict[str, Any] = {"input_size": size, "input_kind": kind, "scaling": scaling}
            form |= {"dimensions": first.dimensions, "published": first.published}
            card = ModelCard.model_construct(
                task=parent.method, backbone=first.backbone, crop_first=crop_first, **form
            )
        recipe = resolve(config, card, self._settings)
        recipe = suited_to(self._encoder(recipe.backbone, recipe.input), recipe, config, card)
        work = _DECODER if getattr(config, "task", None) == "segmentation" else 1
        if isinstance(config, PretrainConfig) and config.method in CONTRASTIVE:
            work = _CONTRAST * (recipe.views.scale if recipe.views else 1) ** 2
        elif isinstance(config, PretrainConfig):
            work = _DECODER * min(recipe.crop / recipe.input.size, 1) ** 2
        return recipe, work * self._timed(
            recipe.backbone, recipe.input, recipe.frozen, config.device
        )


def _seconds_a_window(
    backbone: str, form: InputSpec, frozen: tuple[str, ...], wanted: str
) -> float:
    device, network = choose_device(wanted), Network(make_encoder(backbone, form), form)
    for name in frozen:
        network.encoder.get_submodule(name).requires_grad_(False)
    count, frames = 4 if device.type == "cpu" else 16, (_FRAMES,) * (network.dimensions - 2)
    tiles = torch.ones(count, len(form.channels), *frames, form.size, form.size, device=device)
    network.to(device).train()
    for _ in range(2):  # the first is slow
        started = time.perf_counter()
        network.pooled(tiles).sum().backward()
        next(network.parameters()).sum().item()  # which waits for a GPU
    return (time.perf_counter() - started) / count
