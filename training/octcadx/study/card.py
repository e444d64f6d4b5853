"""A model's card: all there is to know about it but its weights. It names no patient."""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from octcadx.study.patients import patient_key
from octcadx.study.scans import Scan


class Seen(BaseModel):
    """Salted hashes of the patients and scans that a model was fitted or calibrated on."""

    salt: str
    patients: frozenset[str]
    scans: frozenset[str]

    @classmethod
    def of(cls, scans: Iterable[Scan]) -> Self:
        salt, scans = secrets.token_hex(16), list(scans)
        return cls(
            salt=salt,
            patients=frozenset(_hash(salt, patient_key(s.patient)) for s in scans if s.patient),
            scans=frozenset(_hash(salt, scan.digest) for scan in scans),
        )

    def has_pixels(self, scan: Scan) -> bool:
        return _hash(self.salt, scan.digest) in self.scans

    def includes(self, scan: Scan) -> bool:
        """Whether the model has seen these pixels, or any of this patient's."""
        return (
            self.has_pixels(scan)
            or _hash(self.salt, patient_key(scan.patient or "")) in self.patients
        )


def _hash(salt: str, text: str) -> str:
    return hashlib.sha256(f"{salt}{text}".encode()).hexdigest()[:32]


class Card(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    classes: tuple[str, ...]
    """The network's outputs: those of the study's classes that had labels."""
    high_risk: tuple[str, ...]
    unlearnt: tuple[str, ...]
    """The study's other classes, which it cannot recognise."""
    backbone: str
    input_kind: Literal["grey"] = "grey"
    input_size: int
    crop_first: bool
    """Each window is cut out before the network, instead of pooled from the whole strip."""
    recipe: str
    epochs: int
    seed: int
    device: str
    versions: dict[str, str]
    synthetic: bool
    fitted_labels: dict[str, int]
    validation_labels: dict[str, int]
    validation_accuracy: float | None
    temperature: float | None
    """Divides the logits. None if no patient could be spared to calibrate on."""
    seen: Seen

    @property
    def summary(self) -> str:
        labels = f"{sum(self.fitted_labels.values()):,} {'synthetic ' * self.synthetic}labels"
        checked = "too few patients to check or calibrate it"
        if self.validation_accuracy is not None:
            checked = f"{self.validation_accuracy:.0%} right on held-back patients"
        return f"Fitted to {labels}; {checked}. {self.blind_spot}".strip()

    @property
    def blind_spot(self) -> str:
        return f"It cannot recognise {', '.join(self.unlearnt)}." if self.unlearnt else ""
