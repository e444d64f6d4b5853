"""What a model has seen, so that it is never tested on that."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator
from typing import Self

from pydantic import BaseModel

from octcadx.study.patients import patient_key
from octcadx.study.scans import Scan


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
