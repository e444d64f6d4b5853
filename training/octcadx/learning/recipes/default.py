"""The default recipes. docs/training.md gives the reasons for their settings."""

from dataclasses import replace

from octcadx.imaging.inputs import InputSpec
from octcadx.learning.recipes.recipe import Augmentations, Recipe, ScannerVariation
from octcadx.runs.config import FinetuneTask

QUICK_PENALTY = 10.0
QUICK_ITERATIONS = 150
QUICK_READY_CUT_SIZE = 224
"""The input size that the ImageNet weights were trained at, which a frozen network needs."""

# No vertical flips, because the signal's decay with depth tells the classes apart.
_WEAK = Augmentations(tilt=0.12, sides=(0.89, 1.13), shift=0.09, unmoved=0.25, gain=0.2)
_STRONG = Augmentations(
    tilt=0.2, sides=(0.4, 1), roams=True, gain=0.3, gamma=0.5, noise=0.5, scale=0.7
)

_BASE = Recipe(
    backbone="resnet18_short",
    published=True,
    # A 600-pixel window at 192 makes the stride of 100 a whole number of feature cells.
    input=InputSpec(192, crop_first=False),
    views=_WEAK,
    optimiser="adamw",
    learning_rate=7e-3,
    momentum=0.8,
    head_rate=2e-2,
    weight_decay=0.01,
    frozen=("conv1", "bn1", "layer1"),
    batch=16,
    schedule="cycles",
    warm_up=0.2,
    tiles_seen=2400,
    fewest_epochs=4,
    epochs=48,
    remeasures_norm=True,
    label_smoothing=0.05,
    balance=0.5,
)

PATCHES = replace(
    _BASE,
    views=None,
    variation=ScannerVariation(
        depth_zoom=2.5,
        width_zoom=0.2,
        squeeze=1.8,
        fade=0.45,
        tilt=0.12,
        bend=0.2,
        unmoved=0.15,
        shadows=0.3,
        rate=0.5,
        blur=1.2,
        gamma=0.6,
        noise=0.15,
        black=0.8,
        gain=0.15,
    ),
    remeasures_norm=False,
    pooling_sharpness=1,
    benign_weight=0.3,
    learns_unusable=True,
    tiles_seen=2400,
    final_fit=0.33,
)

ACCURATE = replace(
    PATCHES,
    backbone="resnet50_short",
    learning_rate=4e-3,
    head_rate=5e-3,
    schedule="cosine",
    final_fit=0,
    folds=5,
)

# Only the linear layer is trained, so it needs the features of the last stage.
QUICK = replace(_BASE, backbone="resnet18")

VOLUMES = replace(
    _BASE,
    backbone="unet3d_small",
    published=False,
    input=InputSpec(96, crop_first=False),
    batch=4,
    tiles_seen=1200,
    epochs=40,
)

SEGMENTATION = replace(
    _BASE,
    input=InputSpec(96, crop_first=False),
    learning_rate=3e-3,
    head_rate=3e-3,
    momentum=0.9,
    batch=8,
    schedule="cosine",
    tiles_seen=2000,
    epochs=120,
)
SEGMENTATION_3D = replace(
    SEGMENTATION, backbone=VOLUMES.backbone, published=False, batch=4, tiles_seen=600
)

CONTRASTIVE = replace(
    _BASE,
    views=_STRONG,
    temperature=0.2,
    head_rate=3e-3,
    momentum=0.9,
    batch=32,
    schedule="cosine",
    remeasures_norm=False,
    tiles_seen=8000,
    fewest_epochs=10,
    epochs=40,
)
CTL = replace(CONTRASTIVE, input=CONTRASTIVE.input._replace(kind="grey+lbp"))
SIMSIAM = replace(CONTRASTIVE, projection=(128, 512))
RESTORATION = replace(CONTRASTIVE, views=_WEAK, learning_rate=5e-4, batch=16, crop=128)
RESTORATION_3D = replace(
    RESTORATION, backbone=VOLUMES.backbone, published=False, input=VOLUMES.input, crop=64, batch=4
)
ROTATION = replace(RESTORATION, learning_rate=CONTRASTIVE.learning_rate)

# The rates above suit a ResNet's pretrained weights, which are large. These suit other weights.
LOWER_RATE = 1e-3
RATE_WITHOUT_BATCH_NORM = 1e-4


def for_single_windows(recipe: Recipe) -> Recipe:
    """Adjust a classifier's recipe, which suits strips, to windows that are cropped first."""
    if recipe.variation is None:
        return recipe
    variation = replace(recipe.variation, squeeze=1.3, fade=0)
    return replace(recipe, variation=variation, remeasures_norm=True)


def fine_tuning(task: FinetuneTask, dimensions: int, name: str) -> Recipe:
    if task == "segmentation":
        return SEGMENTATION if dimensions == 2 else SEGMENTATION_3D
    if task == "volumes":
        return VOLUMES
    return {"default": PATCHES, "accurate": ACCURATE, "quick": QUICK}[name]
