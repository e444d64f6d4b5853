"""From an exam's volumes to the clock face, the patient's result and her biopsy sites."""

from collections.abc import Sequence
from typing import Literal, get_args

from more_itertools import split_at
from pydantic import BaseModel, ConfigDict

from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.vote import Verdict

SectorStatus = Literal["high-risk", "review", "inadequate", "unscored", "unscanned", "low-risk"]
"""Worst first."""
STATUSES: tuple[SectorStatus, ...] = get_args(SectorStatus)
PatientResult = Literal["high-risk", "review", "incomplete", "low-risk"]
OUTCOMES: tuple[PatientResult, ...] = get_args(PatientResult)
CLOCKS = range(1, 13)
_UNREAD = ("inadequate", "unscored", "unscanned")


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class Overrule(FrozenModel):
    verdict: Verdict
    reason: str
    author: str
    time: str


class VolumeReading(FrozenModel):
    """One volume of an exam."""

    scan: int
    clock: int | None
    taken: str
    synthetic: bool = False
    finding: VolumeFinding | None = None
    overrule: Overrule | None = None

    @property
    def by_model(self) -> SectorStatus:
        return (self.finding and self.finding.verdict) or "unscored"

    @property
    def status(self) -> SectorStatus:
        return self.overrule.verdict if self.overrule else self.by_model

    @property
    def settled(self) -> bool:
        """A model or a person has judged it."""
        return bool(self.overrule or (self.finding and self.finding.scored))

    @property
    def is_lesion(self) -> bool:
        """Doubt about the model or the scan is a reason to look, but none to take a biopsy."""
        if self.status == "review" and self.finding and not self.overrule:
            only_strange = self.finding.unfamiliar and not self.finding.extent
            return not (only_strange or self.finding.only_in_doubt)
        return self.status in ("high-risk", "review")

    @property
    def concern(self) -> tuple[int, float, float]:
        """Sorts the worst first."""
        found = self.finding or VolumeFinding(verdict=None)
        return STATUSES.index(self.status), -found.extent, -(found.peak or 0)


class Sector(FrozenModel):
    status: SectorStatus = "unscanned"
    scan: int | None = None
    """The one that speaks for it."""


class BiopsySite(FrozenModel):
    """One lesion."""

    clock: int | None
    """The best place for a biopsy."""
    span: tuple[int, ...]
    """Clockwise."""
    verdict: SectorStatus
    scan: int


class PatientAssessment(FrozenModel):
    sectors: dict[int, Sector]
    result: PatientResult
    complete: bool
    sites: tuple[BiopsySite, ...]
    """In rank order."""

    def clocks_with(self, status: SectorStatus) -> list[int]:
        return [clock for clock, sector in self.sectors.items() if sector.status == status]


def assess(readings: Sequence[VolumeReading], in_doubt: bool = False) -> PatientAssessment:
    """`readings` are in the order in which they came. `in_doubt`: these may not be her visit's."""
    placed = {clock: [r for r in readings if r.clock == clock] for clock in CLOCKS}
    speakers = {clock: _speaker(here) for clock, here in placed.items() if here}
    unplaced = [reading for reading in readings if reading.clock is None]
    sectors = dict.fromkeys(CLOCKS, Sector())
    sectors |= {clock: Sector(status=r.status, scan=r.scan) for clock, r in speakers.items()}

    present = {sector.status for sector in sectors.values()} | {r.status for r in unplaced}
    complete = present.isdisjoint(_UNREAD) and all(r.status != "unscored" for r in readings)
    at_best: PatientResult = "review" if in_doubt else "low-risk"
    outcomes = present | {at_best if complete else "incomplete"}
    if _too_few([*speakers.values(), *unplaced]):
        outcomes = outcomes - {"high-risk"} | {"review"}
    result = next(outcome for outcome in OUTCOMES if outcome in outcomes)
    sites = _sites(speakers, unplaced)
    return PatientAssessment(sectors=sectors, result=result, complete=complete, sites=sites)


def _too_few(readings: Sequence[VolumeReading]) -> bool:
    """Some are high-risk, but fewer than a tuned model needs. One of her own is enough."""
    high = [reading for reading in readings if reading.status == "high-risk"]
    needs = [r.finding.volumes_needed if r.finding and not r.overrule else 1 for r in high]
    return len(high) < min(needs, default=0)


def _speaker(here: Sequence[VolumeReading]) -> VolumeReading:
    """The worst scan. Only an inadequate one gives way, and only to a later one."""
    standing = [reading for reading in here[:-1] if reading.status != "inadequate"] + [here[-1]]
    return min(reversed(standing), key=lambda reading: reading.concern)


def _sites(
    speakers: dict[int, VolumeReading], unplaced: Sequence[VolumeReading]
) -> tuple[BiopsySite, ...]:
    suspect = {clock: r for clock, r in speakers.items() if r.is_lesion}
    # From a clear sector, so that a lesion across 12 o'clock is not cut in two.
    start = next((clock for clock in CLOCKS if clock not in suspect), 0)
    round_ = [*CLOCKS[start:], *CLOCKS[:start]]
    runs = split_at(round_, lambda clock: clock not in suspect)
    lesions = [[suspect[clock] for clock in run] for run in runs if run]
    lesions += [[reading] for reading in unplaced if reading.is_lesion]
    peaks = [(min(lesion, key=lambda reading: reading.concern), lesion) for lesion in lesions]
    return tuple(
        BiopsySite(
            clock=peak.clock,
            span=tuple(reading.clock for reading in lesion if reading.clock),
            verdict=peak.status,
            scan=peak.scan,
        )
        for peak, lesion in sorted(peaks, key=lambda pair: pair[0].concern)
    )
