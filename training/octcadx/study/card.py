"""A model's card: all there is to know about it but its weights. It names no patient."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Final, Literal

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from octcadx.diagnosis.fitness import Fitness, LesionCount, least_found
from octcadx.diagnosis.rule import Rule
from octcadx.imaging.inputs import Input, InputKind, Scaling
from octcadx.language import later, tr
from octcadx.study.config import Method, Task
from octcadx.study.origin import Origin
from octcadx.study.seen import Seen
from octcadx.text import plain

FORMAT: Final = 5
Role = Literal["verdict", "segmentation", "pretrained"]
MISMATCH = later("{file}: its card does not match its weights. Choose another model.")
_AMOUNTS = {  # of real data, and of synthetic
    "patches": (later("{count:,} labels"), later("{count:,} synthetic labels")),
    "volumes": (later("{count:,} volumes"), later("{count:,} synthetic volumes")),
    "segmentation": (later("{count:,} masks"), later("{count:,} synthetic masks")),
    "pretrained": (later("{count:,} crops"), later("{count:,} synthetic crops")),
}


class Card(BaseModel):
    """The defaults are what a card of format 1 means by leaving a field out."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1, 2, 3, 4, 5] = FORMAT
    task: Task | Method = "patches"
    classes: tuple[str, ...] = ()
    """The network's outputs: those of the study's classes that had labels."""
    high_risk: tuple[str, ...] = ()
    unlearnt: tuple[str, ...] = ()
    """The study's other classes, which it cannot recognise."""
    regions: tuple[int, ...] = ()
    """A segmenter's outputs: the numbers in its masks, from 0 for background."""
    backbone: str
    dimensions: int = 2
    has_decoder: bool = False
    input_kind: InputKind = "grey"
    scaling: Scaling = "z-score"
    input_size: int = Field(ge=32, le=1024)
    crop_first: bool
    """Each window is cut out before the network, instead of pooled from the whole strip."""
    parent: str | None = None
    published: bool = True
    """It descends from published weights, not from random ones or a file of the user's own."""
    start_weights: Origin | None = None
    """None for random ones, and in formats 1 to 4, which took any file for the published one."""
    recipe: str
    settings: dict[str, Any] = {}
    epochs: int
    seed: int
    device: str
    versions: dict[str, str]
    synthetic: bool
    fitted_tiles: int = 0
    fitted_labels: dict[str, int] = {}
    validation_labels: dict[str, int] = {}
    validation: dict[str, float] = {}
    """The task's own figures, on held-back patients."""
    validation_accuracy: float | None = None
    lesions: dict[str, LesionCount] | None = None
    """By high-risk class, on validation patients. Formats 1 to 4 did not count them."""
    temperature: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Divides the logits. None if no patient could be spared to calibrate on."""
    rule: Rule | None = None
    """If it has been tuned."""
    frames: int = 1
    """The usual number in the volumes that it was trained on. Formats 1 to 4 do not say."""
    seen: Seen
    checksum: str | None = None
    """Of its weights. Formats 1 to 3 have none."""
    layout: str | None = None
    """`layout_with` the weights that it was trained to. Formats 1 to 4 have none."""

    def layout_with(self, weights: Mapping[str, NDArray[Any]]) -> str:
        """A hash of what the card says of its network, and of the tensors' shapes.

        It shows that the two belong together, without the time and memory of building a network.
        """
        network = self.task, self.backbone, self.dimensions, self.has_decoder, self.input
        outputs = [plain(name) for name in self.classes], self.regions
        tensors = sorted((name, one.shape, one.dtype.name) for name, one in weights.items())
        return hashlib.sha256(json.dumps([network, outputs, tensors]).encode()).hexdigest()

    @property
    def role(self) -> Role:
        if self.task in ("patches", "volumes"):
            return "verdict"
        return "segmentation" if self.task == "segmentation" else "pretrained"

    @property
    def input(self) -> Input:
        return Input(self.input_size, self.crop_first, self.input_kind, self.scaling)

    @property
    def fitness(self) -> Fitness:
        lesions = self.lesions
        if lesions is None:
            lesions = least_found(self.validation_labels, self.validation_accuracy, self.high_risk)
        return Fitness(self.classes, lesions)

    @property
    def starts_at_random(self) -> bool:
        return not (self.published or self.start_weights)

    @property
    def first_weights(self) -> str:
        """Those that it, or its first ancestor, started from."""
        if self.start_weights:
            return self.start_weights.label
        return tr("random") if self.starts_at_random else tr("unverified")

    @property
    def origin(self) -> str:
        if self.parent:
            return tr("{parent}, from {weights}", parent=self.parent, weights=self.first_weights)
        return self.first_weights

    @property
    def summary(self) -> str:
        if self.role == "pretrained":
            data = tr(_AMOUNTS["pretrained"][self.synthetic], count=self.fitted_tiles)
            words = later("Pre-trained by {method} on {data}.")
            if self.parent:
                words = later("Pre-trained by {method} on {data}, from {parent}.")
            done = tr(words, method=self.task, data=data, parent=self.parent)
            return " ".join([done, tr("It gives no verdict: fine-tune from it.")])
        data = tr(_AMOUNTS[self.task][self.synthetic], count=sum(self.fitted_labels.values()))
        checked = tr("too few patients to check or calibrate it")
        if self.validation_accuracy is not None:
            checked = tr(
                "{accuracy:.0%} right on held-back patients", accuracy=self.validation_accuracy
            )
        elif "iou" in self.validation:
            checked = tr("IoU {iou:.2f} on held-back patients", iou=self.validation["iou"])
        elif self.role == "segmentation":
            checked = tr("too few patients to check it")
        words = later("Fitted to {data}; {checked}.")
        if self.parent:
            words = later("Fitted to {data}, from {parent}; {checked}.")
        fitted = tr(words, data=data, parent=self.parent, checked=checked)
        return " ".join(filter(None, [fitted, self._tuning, self.blind_spot]))

    @property
    def _tuning(self) -> str:
        if self.rule is None:
            return ""
        words = later("Tuned: the cross at {threshold:.2f}; high-risk volumes for a patient: {n}.")
        if self.rule.voter == "trained":
            words = later("Tuned: a trained voter; high-risk volumes for a patient: {n}.")
        return tr(words, threshold=self.rule.threshold, n=self.rule.volumes_needed)

    @property
    def blind_spot(self) -> str:
        whole = tr("It judges a volume whole, so its patches share one risk.")
        unlearnt = tr("It cannot recognise {names}.", names=", ".join(self.unlearnt))
        return f"{whole * (self.task == 'volumes')} {unlearnt * bool(self.unlearnt)}".strip()
