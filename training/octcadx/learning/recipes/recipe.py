"""A recipe: the hyperparameters of a run.

Model cards store the field names, and a checkpoint's fingerprint covers the fields in their order.
"""

from dataclasses import dataclass
from typing import Literal

from octcadx.imaging.inputs import InputSpec
from octcadx.learning.networks.backbones import WIDTHS_3D


@dataclass(frozen=True, kw_only=True)
class Augmentations:
    """The ranges of the random augmentations. Half of the views are also flipped horizontally."""

    tilt: float = 0
    """The largest rotation, in radians."""
    upside_down: bool = False
    """Whether half of the views are flipped vertically."""
    sides: tuple[float, float] = (1, 1)
    """The range of the zoom: the visible part's side, as a fraction of the tile's side."""
    shift: float = 0
    """The largest translation, as a fraction of half the tile's side."""
    roams: bool = False
    """Whether a zoomed-in view may lie anywhere in the tile, as in a random resized crop."""
    unmoved: float = 0
    """The fraction of views that are only flipped, because resampling smooths the speckle."""
    gain: float = 0
    gamma: float = 0
    noise: float = 0
    blur: float = 0
    scale: float = 1
    """The view's size in pixels, as a fraction of the tile's size."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The network, its input, the augmentations, the optimiser and the schedule of a run."""

    backbone: str
    published: bool
    """Whether the network descends from pretrained weights, and not from random ones."""
    input: InputSpec
    views: Augmentations | None

    optimiser: Literal["adam", "adamw", "sgd", "lars"]
    learning_rate: float
    head_rate: float | None = None
    """The learning rate of all layers outside the encoder."""
    momentum: float = 0.9
    """The momentum of SGD and LARS, or the first beta of Adam."""
    weight_decay: float = 0
    frozen: tuple[str, ...] = ()
    """The names of the encoder's modules that are not trained."""
    batch: int

    schedule: Literal["constant", "cosine", "plateau", "cycles"]
    warm_up: float = 0
    """The fraction of the epochs over which the learning rate rises."""
    epochs: int
    tiles_seen: int | None = None
    """If given, the run lasts long enough to see this many tiles: `fewest_epochs` to `epochs`."""
    fewest_epochs: int = 1

    remeasures_norm: bool = False
    """Whether batch norm's statistics are recomputed at the end, on tiles with no augmentation."""
    label_smoothing: float = 0
    balance: float = 0
    """A class's weight in the loss is its count to the power of minus this number."""

    overlapping: bool = False
    """Whether pre-training uses every patch of a frame, or only patches that do not overlap."""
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
