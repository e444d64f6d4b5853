"""From an exam's volumes to the clock face, the patient's result and the biopsy sites.

Signed exams are stored as the JSON of these models, so their field names must not change.
"""

from collections.abc import Sequence
from typing import Literal, get_args

from more_itertools import split_at
from pydantic import BaseModel, ConfigDict

from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.vote import Verdict

SectorStatus = Literal["high-risk", "review", "inadequate", "unscored", "unscanned", "low-risk"]
"""The statuses of a sector, like the results for a patient, are listed worst first."""
STATUSES: tuple[SectorStatus, ...] = get_args(SectorStatus)
PatientResult = Literal["high-risk", "review", "incomplete", "low-risk"]
PATIENT_RESULTS: tuple[PatientResult, ...] = get_args(PatientResult)
CLOCKS = range(1, 13)
_UNREAD = ("inadequate", "unscored", "unscanned")


class FrozenModel(BaseModel):
    """A pydantic model that cannot be changed once it is made."""

    model_config = ConfigDict(frozen=True)


class Overrule(FrozenModel):
    """A doctor's verdict, which takes the place of the model's."""

    verdict: Verdict
    reason: str
    author: str
    time: str


class ExamVolume(FrozenModel):
    """One volume of an exam, with the model's finding and the doctor's verdict if there is one."""

    scan: int
    """The scan's id."""
    clock: int | None
    taken: str
    """When the scan's file was written."""
    synthetic: bool = False
    finding: VolumeFinding | None = None
    overrule: Overrule | None = None

    @property
    def by_model(self) -> SectorStatus:
        return (self.finding and self.finding.verdict) or "unscored"

    @property
    def status(self) -> SectorStatus:
        """The doctor's verdict if there is one, or else the model's."""
        return self.overrule.verdict if self.overrule else self.by_model

    @property
    def is_assessed(self) -> bool:
        """Whether a model has scored the volume, or a doctor has overruled it."""
        return bool(self.overrule or (self.finding and self.finding.scored))

    @property
    def is_lesion(self) -> bool:
        """Whether the volume suggests a biopsy. Doubt about the model or the scan does not."""
        if self.status == "review" and self.finding and not self.overrule:
            only_unfamiliar = self.finding.unfamiliar and not self.finding.extent
            return not (only_unfamiliar or self.finding.only_in_doubt)
        return self.status in ("high-risk", "review")

    @property
    def severity_rank(self) -> tuple[int, float, float]:
        """A key that sorts the worst volume first."""
        finding = self.finding or VolumeFinding(verdict=None)
        return STATUSES.index(self.status), -finding.extent, -(finding.peak or 0)


class Sector(FrozenModel):
    """One clock position of the cervix."""

    status: SectorStatus = "unscanned"
    scan: int | None = None
    """The id of the scan that gives the sector its status."""


class BiopsySite(FrozenModel):
    """One lesion: a run of neighbouring sectors that are high-risk or need review."""

    clock: int | None
    """The best position for a biopsy, which is the lesion's worst sector."""
    span: tuple[int, ...]
    """The positions that the lesion covers, in clockwise order."""
    verdict: SectorStatus
    scan: int


class PatientAssessment(FrozenModel):
    """What an exam's volumes show together: the clock face, the result and the biopsy sites."""

    sectors: dict[int, Sector]
    result: PatientResult
    complete: bool
    """Whether every sector has an adequate scan, and every volume is scored."""
    sites: tuple[BiopsySite, ...]
    """The most suspicious first."""

    def clocks_with(self, status: SectorStatus) -> list[int]:
        return [clock for clock, sector in self.sectors.items() if sector.status == status]


def assess(readings: Sequence[ExamVolume], visit_unclear: bool = False) -> PatientAssessment:
    """Combine an exam's volumes, given in the order in which they arrived.

    With `visit_unclear`, they may not be exactly one visit's, so the result is at best `review`.
    """
    placed = {clock: [r for r in readings if r.clock == clock] for clock in CLOCKS}
    by_sector = {clock: _representative_scan(scans) for clock, scans in placed.items() if scans}
    unplaced = [reading for reading in readings if reading.clock is None]
    sectors = dict.fromkeys(CLOCKS, Sector())
    sectors |= {clock: Sector(status=r.status, scan=r.scan) for clock, r in by_sector.items()}

    present = {sector.status for sector in sectors.values()} | {r.status for r in unplaced}
    complete = present.isdisjoint(_UNREAD) and all(r.status != "unscored" for r in readings)
    at_best: PatientResult = "review" if visit_unclear else "low-risk"
    outcomes = present | {at_best if complete else "incomplete"}
    if _too_few_high_risk([*by_sector.values(), *unplaced]):
        outcomes = outcomes - {"high-risk"} | {"review"}
    result = next(outcome for outcome in PATIENT_RESULTS if outcome in outcomes)
    sites = _biopsy_sites(by_sector, unplaced)
    return PatientAssessment(sectors=sectors, result=result, complete=complete, sites=sites)


def _too_few_high_risk(readings: Sequence[ExamVolume]) -> bool:
    """Whether fewer are high-risk than a tuned model needs. One by a doctor is always enough."""
    high = [reading for reading in readings if reading.status == "high-risk"]
    needs = [r.finding.volumes_needed if r.finding and not r.overrule else 1 for r in high]
    return len(high) < min(needs, default=0)


def _representative_scan(scans: Sequence[ExamVolume]) -> ExamVolume:
    """The worst scan of a sector. Only an inadequate scan is replaced, and only by a later one."""
    candidates = [reading for reading in scans[:-1] if reading.status != "inadequate"] + [scans[-1]]
    return min(reversed(candidates), key=lambda reading: reading.severity_rank)


def _biopsy_sites(
    by_sector: dict[int, ExamVolume], unplaced: Sequence[ExamVolume]
) -> tuple[BiopsySite, ...]:
    suspect = {clock: r for clock, r in by_sector.items() if r.is_lesion}
    # Start from a clear sector, so that a lesion across 12 o'clock is not cut in two.
    start = next((clock for clock in CLOCKS if clock not in suspect), 0)
    circle = [*CLOCKS[start:], *CLOCKS[:start]]
    runs = split_at(circle, lambda clock: clock not in suspect)
    lesions = [[suspect[clock] for clock in run] for run in runs if run]
    lesions += [[reading] for reading in unplaced if reading.is_lesion]
    peaks = [(min(lesion, key=lambda reading: reading.severity_rank), lesion) for lesion in lesions]
    return tuple(
        BiopsySite(
            clock=peak.clock,
            span=tuple(reading.clock for reading in lesion if reading.clock),
            verdict=peak.status,
            scan=peak.scan,
        )
        for peak, lesion in sorted(peaks, key=lambda pair: pair[0].severity_rank)
    )
