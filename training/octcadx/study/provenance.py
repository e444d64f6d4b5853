"""What a model has seen, so that it is never tested on that."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator
from typing import Self

from pydantic import BaseModel, ConfigDict, field_validator

from octcadx.imaging.fingerprints import SIGN_BYTES
from octcadx.study.patients import patient_key
from octcadx.study.scans import Scan


class DataProvenance(BaseModel):
    """The scans that a model, or any it descends from, has seen. They are known by their pixels."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    salt: str
    scans: frozenset[str]
    """Salted hashes of whole scans and of their frames."""
    fitted: frozenset[str] | None = None
    """The scans whose labels were fitted. None, in format 1, stands for all of them."""
    patients: frozenset[str] = frozenset()
    """Formats 1 to 4 hashed patients' ids. An id can be guessed, so none is added or exported."""
    fitted_signs: bytes = b""
    other_signs: bytes = b""
    """Signs of the frames' fingerprints. They stay in the study until the model is exported."""

    @field_validator("fitted_signs", "other_signs")
    @classmethod
    def _whole_frames(cls, signs: bytes) -> bytes:
        if len(signs) % SIGN_BYTES:
            raise ValueError("it is cut short")
        return signs

    @classmethod
    def nothing(cls) -> Self:
        return cls(salt=secrets.token_hex(16), scans=frozenset())

    def plus(self, scans: Iterable[Scan], fitted: Iterable[Scan]) -> Self:
        return self.model_copy(
            update={
                "scans": self.scans.union(self._marks(*scans)),
                "fitted": self._fitted.union(self._marks(*fitted)),
            }
        )

    def has_pixels(self, scan: Scan) -> bool:
        """Unaltered ones only: `exposure_of` also finds altered copies."""
        return not self.scans.isdisjoint(self._marks(scan))

    def has_fitted(self, scan: Scan) -> bool:
        return not self._fitted.isdisjoint(self._marks(scan))

    def has_patient_id(self, scan: Scan) -> bool:
        return bool(self.patients) and self._hash(patient_key(scan.patient or "")) in self.patients

    @property
    def _fitted(self) -> frozenset[str]:
        return self.scans if self.fitted is None else self.fitted

    def _marks(self, *scans: Scan) -> Iterator[str]:
        for scan in scans:
            yield self._hash(scan.digest)
            yield from (self._hash(one)[:16] for one in (scan.prints or "").split())

    def _hash(self, text: str) -> str:
        return hashlib.sha256(f"{self.salt}{text}".encode()).hexdigest()[:32]
