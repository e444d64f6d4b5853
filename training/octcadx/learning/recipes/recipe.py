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
class ScannerVariation:
    """How far a classifier's views differ from its tiles, as other scanners' scans would."""

    depth_zoom: float
    """The largest magnification in depth. It is less if the tissue would not fit in the view."""
    width_zoom: float
    """The logarithm of the largest change of scale in width."""
    squeeze: float
    """A view is also narrowed by up to this factor, which makes small lesions of large ones."""
    fade: float
    """The largest weight with which a low-risk tile is blended in."""
    tilt: float
    bend: float
    """`tilt` and `bend` move the outer columns by up to this fraction of half the tile's height."""
    unmoved: float
    """The fraction of views that are not resampled, because resampling smooths the speckle."""
    shadows: float
    """The fraction of views that get a shadow."""
    rate: float
    """The fraction of views that get each of the changes below."""
    blur: float
    """The largest SD of a Gaussian filter, in pixels. Some views are sharpened with it instead."""
    gamma: float
    """The logarithm of the largest exponent."""
    noise: float
    """The largest SD of added noise, as a fraction of the range of grey levels."""
    black: float
    """How far above the background the black level may lie, in SDs of the grey levels."""
    gain: float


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

    variation: ScannerVariation | None = None
    """A patch classifier's augmentations, which take the place of `views`."""
    pooling_sharpness: float = 0
    """How much a window's logit favours its strongest columns. With 0, it is their mean."""
    benign_weight: float = 0
    """The weight of the loss that makes every feature cell of a low-risk window low-risk."""
    learns_unusable: bool = False
    final_fit: float = 0
    """The length of a last stage that trains on every label, as a fraction of the first."""
    folds: int = 1
    """The number of networks, each of which holds out another part of the patients."""

    @property
    def dimensions(self) -> int:
        return 3 if self.backbone in WIDTHS_3D else 2

    def tiles_trained_on(self, tiles: int) -> float:
        """About how many tiles all the stages of a run see, without a second cycle."""
        each = max(round(tiles * (1 - 1 / self.folds)) if self.folds > 1 else tiles, 1)
        return self.folds * (1 + self.final_fit) * self.epochs_for(each) * each

    def epochs_for(self, tiles: int) -> int:
        if self.tiles_seen is None:
            return self.epochs
        return min(max(round(self.tiles_seen / tiles), self.fewest_epochs), self.epochs)
