"""All that decides what a run learns. It is stored in the model's card."""

from dataclasses import dataclass
from typing import Literal

from octcadx.imaging.inputs import InputSpec
from octcadx.learning.networks.backbones import WIDTHS_3D


@dataclass(frozen=True, kw_only=True)
class Augmentations:
    """The limits of a random view, which is also mirrored half of the time."""

    tilt: float = 0
    """Radians."""
    upside_down: bool = False
    sides: tuple[float, float] = (1, 1)
    """The part of the tile that is in sight, as a share of its side."""
    shift: float = 0
    """In half sides."""
    roams: bool = False
    """A small view may lie anywhere in the tile."""
    unmoved: float = 0
    """The share of views that are only mirrored. Moving one smooths the speckle that scans have."""
    gain: float = 0
    gamma: float = 0
    noise: float = 0
    blur: float = 0
    scale: float = 1
    """The view's size in pixels, as a share of the tile's."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    backbone: str
    published: bool
    """It descends from published weights, not random ones."""
    input: InputSpec
    views: Augmentations | None

    optimiser: Literal["adam", "adamw", "sgd", "lars"]
    learning_rate: float
    head_rate: float | None = None
    """For all but the encoder."""
    momentum: float = 0.9
    """For Adam, its first beta."""
    weight_decay: float = 0
    frozen: tuple[str, ...] = ()
    batch: int

    schedule: Literal["constant", "cosine", "plateau", "cycles"]
    warm_up: float = 0
    """As a share of the epochs."""
    epochs: int
    tiles_seen: int | None = None
    """If given, there are epochs enough to see so many tiles, from `fewest_epochs` to `epochs`."""
    fewest_epochs: int = 1

    remeasures_norm: bool = False
    """At the end, batch norm's statistics are taken from plain tiles, as scoring will show them."""
    label_smoothing: float = 0
    balance: float = 0
    """A class weighs its count to the power of minus this."""

    overlapping: bool = False
    """Pre-train on every patch of a frame, not only on some that lie apart."""
    temperature: float = 0.5
    projection: tuple[int, int] = (512, 128)
    projection_norm: bool = True
    crop: int = 128
    mask: Literal["random", "central"] = "random"
    hidden_share: float = 0.25

    @property
    def dimensions(self) -> int:
        return 3 if self.backbone in WIDTHS_3D else 2

    def epochs_for(self, tiles: int) -> int:
        if self.tiles_seen is None:
            return self.epochs
        return min(max(round(self.tiles_seen / tiles), self.fewest_epochs), self.epochs)
