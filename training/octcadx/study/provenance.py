"""A record of the scans that a model has seen, so that it is never tested on them."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator
from typing import Self

from pydantic import BaseModel, ConfigDict, field_validator

from octcadx.imaging.fingerprints import SIGN_BYTES
from octcadx.study.patients import patient_key
from octcadx.study.scans import Scan


class DataProvenance(BaseModel):
    """The scans that a model or any of its ancestors has seen, identified by their pixels."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    salt: str
    scans: frozenset[str]
    """Salted hashes of the scans, and of each of their frames."""
    fitted: frozenset[str] | None = None
    """The hashes of those scans whose labels were trained on. None means all of `scans`."""
    patients: frozenset[str] = frozenset()
    """Hashed patient IDs, from cards of format 4. They can be guessed, so none is exported."""
    fitted_signs: bytes = b""
    """Sign bits of the fingerprints of the frames in `fitted`, filled in on export."""
    other_signs: bytes = b""
    """Sign bits of the fingerprints of the other frames, filled in on export."""

    @field_validator("fitted_signs", "other_signs")
    @classmethod
    def _whole_frames(cls, signs: bytes) -> bytes:
        if len(signs) % SIGN_BYTES:
            raise ValueError("the fingerprint data is incomplete")
        return signs

    @classmethod
    def empty(cls) -> Self:
        """The provenance of a model that has seen no scans."""
        return cls(salt=secrets.token_hex(16), scans=frozenset())

    def with_scans(self, scans: Iterable[Scan], trained_on: Iterable[Scan]) -> Self:
        """A copy that has also seen `scans`, and was also trained on the labels of `trained_on`."""
        return self.model_copy(
            update={
                "scans": self.scans.union(self._scan_hashes(*scans)),
                "fitted": self._trained_on.union(self._scan_hashes(*trained_on)),
            }
        )

    def has_seen(self, scan: Scan) -> bool:
        """Whether the model has seen an unaltered frame of the scan. See also `exposure_of`."""
        return not self.scans.isdisjoint(self._scan_hashes(scan))

    def was_trained_on(self, scan: Scan) -> bool:
        """Whether the model was trained on the labels of this scan."""
        return not self._trained_on.isdisjoint(self._scan_hashes(scan))

    def has_patient_id(self, scan: Scan) -> bool:
        return bool(self.patients) and self._hash(patient_key(scan.patient or "")) in self.patients

    @property
    def _trained_on(self) -> frozenset[str]:
        return self.scans if self.fitted is None else self.fitted

    def _scan_hashes(self, *scans: Scan) -> Iterator[str]:
        for scan in scans:
            yield self._hash(scan.digest)
            yield from (self._hash(frame)[:16] for frame in (scan.frame_hashes or "").split())

    def _hash(self, text: str) -> str:
        return hashlib.sha256(f"{self.salt}{text}".encode()).hexdigest()[:32]
