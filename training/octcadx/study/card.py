"""A model's card holds everything about the model except its weights. It names no patient."""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from octcadx.diagnosis.qualification import LesionCount, ModelQualification, lesions_from_accuracy
from octcadx.diagnosis.rule import VotingRule
from octcadx.imaging.appearance import FEATURE_COUNT
from octcadx.imaging.inputs import InputKind, InputSpec, Scaling
from octcadx.imaging.scale import WindowSize
from octcadx.language import tr, tr_noop
from octcadx.runs.config import FinetuneTask, PretrainMethod
from octcadx.runs.methods import METHODS
from octcadx.study.provenance import DataProvenance
from octcadx.study.weights_origin import WeightsOrigin
from octcadx.text import normalise_name

FORMAT: Final = 5
ModelRole = Literal["verdict", "segmentation", "pretrained"]
CARD_MISMATCH = tr_noop(
    "{file}: this model's card does not match its weights. Choose another model."
)
_AMOUNTS = {  # each for real data, and for synthetic data
    "patches": (tr_noop("{count:,} labels"), tr_noop("{count:,} synthetic labels")),
    "volumes": (tr_noop("{count:,} volumes"), tr_noop("{count:,} synthetic volumes")),
    "segmentation": (tr_noop("{count:,} masks"), tr_noop("{count:,} synthetic masks")),
    "pretrained": (tr_noop("{count:,} crops"), tr_noop("{count:,} synthetic crops")),
}

_Offset = Annotated[
    tuple[FiniteFloat, ...], Field(min_length=FEATURE_COUNT, max_length=FEATURE_COUNT)
]


class ModelCard(BaseModel):
    """Describes a model's network, training and validation. It is stored as `card.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[4, 5] = FORMAT
    task: FinetuneTask | PretrainMethod = "patches"
    classes: tuple[str, ...] = ()
    """The network's outputs, which are those classes of the study that had labels."""
    high_risk: tuple[str, ...] = ()
    unlearnt: tuple[str, ...] = ()
    """The study's other classes, which the model cannot recognise."""
    regions: tuple[int, ...] = ()
    """A segmentation model's outputs: the region numbers in its masks. 0 is background."""
    backbone: str
    dimensions: int = 2
    has_decoder: bool = False
    input_kind: InputKind = "grey"
    scaling: Scaling = "z-score"
    input_size: int = Field(ge=32, le=1024)
    crop_first: bool
    """Whether each window is cropped before the network, or else pooled from the whole strip."""
    window_size: WindowSize | None = None
    """The usual size of the training windows, to whose scale other scans are brought."""
    has_fixed_size: bool = False
    """Whether the backbone takes one input size only, so that a window cannot be rescaled."""
    pooling_sharpness: float = Field(default=0, ge=0, le=100)
    """How much a window's logit favours its strongest columns. With 0, it is their mean."""
    detects_unusable: bool = False
    """Whether the network has one more output after `classes`, for unusable patches."""
    members: int = Field(default=1, ge=1, le=100)
    """The number of networks whose logits are averaged."""
    parent: str | None = None
    published: bool = True
    """Whether the model descends from known pretrained weights, not random or custom ones."""
    start_weights: WeightsOrigin | None = None
    """The weights file it started from. None for random weights, and in format 4."""
    recipe: str
    settings: dict[str, Any] = {}
    epochs: int
    seed: int
    device: str
    versions: dict[str, str]
    synthetic: bool
    fitted_tiles: int = 0
    """The number of tiles that the model was trained on."""
    fitted_labels: dict[str, int] = {}
    """The number of labels that the model was trained on, by class."""
    validation_labels: dict[str, int] = {}
    validation: dict[str, float] = {}
    """The task's own metrics on the validation patients."""
    validation_accuracy: float | None = None
    lesions: dict[str, LesionCount] | None = None
    """The validation lesions and how many were found, by high-risk class. None in format 4."""
    temperature: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The calibration divisor of the logits. None if there were no validation patients."""
    rule: VotingRule | None = None
    """The tuned voting rule. None if the model has not been tuned."""
    checked_devices: tuple[_Offset, ...] = ()
    """The appearance of each other device on whose scans the model was tuned and checked."""
    frames: int = 1
    """The usual number of frames in the training volumes. Format 4 did not record it."""
    seen: DataProvenance
    checksum: str | None = None
    """SHA-256 of the weights. It is filled in when the model is stored."""
    layout: str | None = None
    """The result of `layout_with` for the model's own weights. None in format 4."""

    def layout_with(self, weights: Mapping[str, NDArray[Any]]) -> str:
        """A hash of the card's description of the network, and of the tensors' shapes.

        It shows that a card and weights belong together, without building the network.
        """
        network = self.task, self.backbone, self.dimensions, self.has_decoder, self.input[:4]
        outputs = [normalise_name(name) for name in self.classes], self.regions
        tensors = sorted(
            (name, tensor.shape, tensor.dtype.name) for name, tensor in weights.items()
        )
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
    def outputs(self) -> int:
        """The number of values that the network's head gives."""
        return len(self.classes) + self.detects_unusable or len(self.regions)

    @property
    def qualification(self) -> ModelQualification:
        """The evidence on whether the model may give the verdict `low-risk`."""
        lesions = self.lesions
        if lesions is None:
            lesions = lesions_from_accuracy(
                self.validation_labels, self.validation_accuracy, self.high_risk
            )
        return ModelQualification(self.classes, lesions)

    @property
    def starts_at_random(self) -> bool:
        return not (self.published or self.start_weights)

    @property
    def initial_weights(self) -> str:
        """The name of the weights that the model, or its first ancestor, started from."""
        if self.start_weights:
            return self.start_weights.label
        return tr("random") if self.starts_at_random else tr("unverified")

    @property
    def origin(self) -> str:
        """The parent model and the initial weights, for display."""
        if self.parent:
            return tr("{parent}, from {weights}", parent=self.parent, weights=self.initial_weights)
        return self.initial_weights

    @property
    def summary(self) -> str:
        """A few sentences on how the model was trained and validated, for display."""
        if self.role == "pretrained":
            data = tr(_AMOUNTS["pretrained"][self.synthetic], count=self.fitted_tiles)
            message = tr_noop("Pre-trained by {method} on {data}.")
            if self.parent:
                message = tr_noop("Pre-trained by {method} on {data}, from {parent}.")
            training = tr(
                message, method=tr(METHODS[self.task].title), data=data, parent=self.parent
            )
            return " ".join([training, tr("This model gives no verdict. Fine-tune from it first.")])
        data = tr(_AMOUNTS[self.task][self.synthetic], count=sum(self.fitted_labels.values()))
        validation = tr("too few patients to validate or calibrate the model")
        if self.validation_accuracy is not None:
            validation = tr(
                "{accuracy:.0%} accuracy on validation patients", accuracy=self.validation_accuracy
            )
        elif "iou" in self.validation:
            validation = tr("IoU {iou:.2f} on validation patients", iou=self.validation["iou"])
        elif self.role == "segmentation":
            validation = tr("too few patients to validate the model")
        message = tr_noop("Trained on {data}; {validation}.")
        if self.parent:
            message = tr_noop("Trained on {data}, from {parent}; {validation}.")
        training = tr(message, data=data, parent=self.parent, validation=validation)
        return " ".join(filter(None, [training, self._tuning_summary, self.limitations]))

    @property
    def _tuning_summary(self) -> str:
        if self.rule is None:
            return ""
        message = tr_noop(
            "Tuned: cross vote with threshold {threshold:.2f}. A patient is high-risk"
            " if {n} or more volumes are high-risk."
        )
        if self.rule.voter == "trained":
            message = tr_noop(
                "Tuned: rule learnt from pathology results. A patient is high-risk if {n}"
                " or more volumes are high-risk."
            )
        summary = tr(message, threshold=self.rule.threshold, n=self.rule.volumes_needed)
        if count := len(self.checked_devices):
            summary += " " + tr("Other devices that it was checked on: {count}.", count=count)
        return summary

    @property
    def limitations(self) -> str:
        """Sentences on what the model cannot do. Empty if there is nothing to say."""
        whole = tr(
            "This model classifies whole volumes, so all patches of a volume have the same risk."
        )
        sentences = [whole] if self.task == "volumes" else []
        if names := ", ".join(self.unlearnt):
            sentences.append(tr("The model cannot recognise {names}.", names=names))
        return " ".join(sentences)
