"""Tasks that need no labels, a file to a method."""

from collections.abc import Callable
from typing import Any

from octcadx.learning.pretext.autoencoder import Autoencoder
from octcadx.learning.pretext.context_restoration import ContextRestoration
from octcadx.learning.pretext.contrast import Contrast
from octcadx.learning.pretext.painting import Inpainting, Outpainting
from octcadx.learning.pretext.rotation import Rotation
from octcadx.learning.pretext.simsiam import SimSiam
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.task import Task
from octcadx.study.config import Method

PRETEXTS: dict[Method, Callable[[Any, Recipe], Task[Any]]] = {
    "ctl": Contrast,
    "outpainting": Outpainting,
    "simclr": Contrast,
    "simsiam": SimSiam,
    "context-restoration": ContextRestoration,
    "inpainting": Inpainting,
    "autoencoder": Autoencoder,
    "rotation": Rotation,
}
