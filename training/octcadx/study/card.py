"""A model's card: all there is to know about it but its weights. It names no patient."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Final, Literal

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from octcadx.diagnosis.qualification import LesionCount, ModelQualification, least_found
from octcadx.diagnosis.rule import VotingRule
from octcadx.imaging.inputs import InputKind, InputSpec, Scaling
from octcadx.language import tr, tr_noop
from octcadx.runs.config import FinetuneTask, PretrainMethod
from octcadx.study.provenance import DataProvenance
from octcadx.study.weights_origin import WeightsOrigin
from octcadx.text import normalise_name

FORMAT: Final = 5
ModelRole = Literal["verdict", "segmentation", "pretrained"]
MISMATCH = tr_noop("{file}: its card does not match its weights. Choose another model.")
_AMOUNTS = {  # of real data, and of synthetic
    "patches": (tr_noop("{count:,} labels"), tr_noop("{count:,} synthetic labels")),
    "volumes": (tr_noop("{count:,} volumes"), tr_noop("{count:,} synthetic volumes")),
    "segmentation": (tr_noop("{count:,} masks"), tr_noop("{count:,} synthetic masks")),
    "pretrained": (tr_noop("{count:,} crops"), tr_noop("{count:,} synthetic crops")),
}


class ModelCard(BaseModel):
    """The defaults are what a card of format 1 means by leaving a field out."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1, 2, 3, 4, 5] = FORMAT
    task: FinetuneTask | PretrainMethod = "patches"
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
    start_weights: WeightsOrigin | None = None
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
    rule: VotingRule | None = None
    """If it has been tuned."""
    frames: int = 1
    """The usual number in the volumes that it was trained on. Formats 1 to 4 do not say."""
    seen: DataProvenance
    checksum: str | None = None
    """Of its weights. Formats 1 to 3 have none."""
    layout: str | None = None
    """`layout_with` the weights that it was trained to. Formats 1 to 4 have none."""

    def layout_with(self, weights: Mapping[str, NDArray[Any]]) -> str:
        """A hash of what the card says of its network, and of the tensors' shapes.

        It shows that the two belong together, without the time and memory of building a network.
        """
        network = self.task, self.backbone, self.dimensions, self.has_decoder, self.input
        outputs = [normalise_name(name) for name in self.classes], self.regions
        tensors = sorted((name, one.shape, one.dtype.name) for name, one in weights.items())
        return hashlib.sha256(json.dumps([network, outputs, tensors]).encode()).hexdigest()

    @property
    def role(self) -> ModelRole:
        if self.task in ("patches", "volumes"):
            return "verdict"
        return "segmentation" if self.task == "segmentation" else "pretrained"

    @property
    def input(self) -> InputSpec:
        return InputSpec(self.input_size, self.crop_first, self.input_kind, self.scaling)

    @property
    def fitness(self) -> ModelQualification:
        lesions = self.lesions
        if lesions is None:
            lesions = least_found(self.validation_labels, self.validation_accuracy, self.high_risk)
        return ModelQualification(self.classes, lesions)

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
            words = tr_noop("Pre-trained by {method} on {data}.")
            if self.parent:
                words = tr_noop("Pre-trained by {method} on {data}, from {parent}.")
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
        words = tr_noop("Fitted to {data}; {checked}.")
        if self.parent:
            words = tr_noop("Fitted to {data}, from {parent}; {checked}.")
        fitted = tr(words, data=data, parent=self.parent, checked=checked)
        return " ".join(filter(None, [fitted, self._tuning, self.blind_spot]))

    @property
    def _tuning(self) -> str:
        if self.rule is None:
            return ""
        words = tr_noop(
            "Tuned: the cross at {threshold:.2f}; high-risk volumes for a patient: {n}."
        )
        if self.rule.voter == "trained":
            words = tr_noop("Tuned: a trained voter; high-risk volumes for a patient: {n}.")
        return tr(words, threshold=self.rule.threshold, n=self.rule.volumes_needed)

    @property
    def blind_spot(self) -> str:
        whole = tr("It judges a volume whole, so its patches share one risk.")
        unlearnt = tr("It cannot recognise {names}.", names=", ".join(self.unlearnt))
        return f"{whole * (self.task == 'volumes')} {unlearnt * bool(self.unlearnt)}".strip()
