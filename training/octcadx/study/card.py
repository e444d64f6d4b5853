"""A model's card: all there is to know about it but its weights. It names no patient."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator
from typing import Any, Final, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from octcadx.diagnosis.rule import Rule
from octcadx.imaging.inputs import Input, InputKind, Scaling
from octcadx.language import later, tr
from octcadx.study.config import Method, Task
from octcadx.study.patients import patient_key
from octcadx.study.scans import Scan

FORMAT: Final = 4
Role = Literal["verdict", "segmentation", "pretrained"]
_AMOUNTS = {  # of real data, and of synthetic
    "patches": (later("{count:,} labels"), later("{count:,} synthetic labels")),
    "volumes": (later("{count:,} volumes"), later("{count:,} synthetic volumes")),
    "segmentation": (later("{count:,} masks"), later("{count:,} synthetic masks")),
    "pretrained": (later("{count:,} crops"), later("{count:,} synthetic crops")),
}


class Seen(BaseModel):
    """Salted hashes of the patients and scans that a model, or any it descends from, has seen."""

    salt: str
    patients: frozenset[str]
    scans: frozenset[str]
    fitted: frozenset[str] | None = None
    """The scans whose labels were fitted. None, in format 1, stands for all of them."""

    @classmethod
    def nothing(cls) -> Self:
        return cls(salt=secrets.token_hex(16), patients=frozenset(), scans=frozenset())

    def plus(self, scans: Iterable[Scan], fitted: Iterable[Scan]) -> "Seen":
        scans = list(scans)
        names = {self._hash(patient_key(scan.patient)) for scan in scans if scan.patient}
        return Seen(
            salt=self.salt,
            patients=self.patients | names,
            scans=self.scans.union(self._marks(*scans)),
            fitted=self._fitted.union(self._marks(*fitted)),
        )

    def has_pixels(self, scan: Scan) -> bool:
        return not self.scans.isdisjoint(self._marks(scan))

    def has_fitted(self, scan: Scan) -> bool:
        return not self._fitted.isdisjoint(self._marks(scan))

    def includes(self, scan: Scan) -> bool:
        """Whether the model has seen these pixels, or any of this patient's."""
        return self.has_pixels(scan) or self._hash(patient_key(scan.patient or "")) in self.patients

    @property
    def _fitted(self) -> frozenset[str]:
        return self.scans if self.fitted is None else self.fitted

    def _marks(self, *scans: Scan) -> Iterator[str]:
        for scan in scans:
            yield self._hash(scan.digest)
            yield from (self._hash(one)[:16] for one in (scan.prints or "").split())

    def _hash(self, text: str) -> str:
        return hashlib.sha256(f"{self.salt}{text}".encode()).hexdigest()[:32]


class Card(BaseModel):
    """The defaults are what a card of format 1 means by leaving a field out."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1, 2, 3, 4] = FORMAT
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
    """It descends from published weights, not random ones."""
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
    temperature: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Divides the logits. None if no patient could be spared to calibrate on."""
    rule: Rule | None = None
    """If it has been tuned."""
    seen: Seen
    checksum: str | None = None
    """Of its weights. Formats 1 to 3 have none."""

    @property
    def role(self) -> Role:
        if self.task in ("patches", "volumes"):
            return "verdict"
        return "segmentation" if self.task == "segmentation" else "pretrained"

    @property
    def input(self) -> Input:
        return Input(self.input_size, self.crop_first, self.input_kind, self.scaling)

    @property
    def origin(self) -> str:
        return self.parent or (tr("published") if self.published else tr("random"))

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
