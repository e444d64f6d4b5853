"""An exam as it stands, and as it was signed."""

from dataclasses import dataclass
from typing import Literal, get_args

from octcadx.diagnosis.patient import (
    OUTCOMES,
    FrozenModel,
    Overrule,
    PatientAssessment,
    PatientResult,
    VolumeReading,
)
from octcadx.study.exams.biopsies import Biopsy

ExamState = Literal["new", "scored", "reviewed", "signed"]
STATES: tuple[ExamState, ...] = get_args(ExamState)


class Signature(FrozenModel):
    version: int
    signer: str
    time: str
    amendment: str | None
    """Why this version replaces the one before."""


class VisitAmbiguity(FrozenModel):
    """What only a person can say. Until she does, the exam is not low-risk."""

    other: int | None = None
    """Another exam of the patient, which may be this visit. None: this may be two visits."""
    day: str | None = None
    """The other exam's."""
    volumes: int = 0
    """The other exam's."""
    strays: tuple[VolumeReading, ...] = ()
    """Those of them that are not low-risk, the worst first."""


class Exam(FrozenModel):
    """All that a result rests on. Signing stores it whole, so that no later rule can change it."""

    id: int
    patient: str | None
    day: str
    model: int | None
    readings: tuple[VolumeReading, ...]
    """In the order in which they came."""
    assessment: PatientAssessment
    """With her verdicts on the volumes."""
    by_model: PatientAssessment
    overrule: Overrule | None
    """Of the patient's result."""
    lapsed: Overrule | None = None
    """One that a worse volume has since set aside."""
    conclusion: str
    signature: Signature | None = None
    visit: int | None = None
    """From 1, if the patient had several exams that day."""
    questions: tuple[VisitAmbiguity, ...] = ()

    @property
    def strays(self) -> list[VolumeReading]:
        """Volumes that are not low-risk, in other exams that may be this visit."""
        return [reading for question in self.questions for reading in question.strays]

    @property
    def result(self) -> PatientResult:
        if not self.overrule:
            return self.assessment.result
        return "incomplete" if self.overrule.verdict == "inadequate" else self.overrule.verdict

    @property
    def worst_first(self) -> list[VolumeReading]:
        """Those that count: each sector's, any other that is high-risk, and the unplaced."""
        speakers = {sector.scan for sector in self.assessment.sectors.values()}
        counting = (
            r for r in self.readings if r.scan in speakers or not r.clock or r.status == "high-risk"
        )
        return sorted(counting, key=lambda reading: reading.concern)

    @property
    def findings(self) -> list[VolumeReading]:
        """What calls for a look."""
        return [r for r in self.worst_first if r.status not in ("low-risk", "unscored")]

    def reading(self, scan_id: int | None) -> VolumeReading | None:
        return next((reading for reading in self.readings if reading.scan == scan_id), None)


@dataclass(frozen=True)
class ExamRecord:
    draft: Exam
    signed: Exam | None
    """The latest version."""
    amending: str | None
    opened: frozenset[int]
    """The scans that someone has opened since the draft's model scored them."""
    biopsies: tuple[Biopsy, ...]

    @property
    def frozen(self) -> bool:
        return self.signed is not None and self.amending is None

    @property
    def in_force(self) -> Exam:
        """A signed version holds until the next is signed."""
        return self.signed or self.draft

    @property
    def in_hand(self) -> Exam:
        return self.in_force if self.frozen else self.draft

    @property
    def unopened(self) -> list[VolumeReading]:
        return [r for r in self.draft.findings if r.scan not in self.opened and not r.overrule]

    @property
    def latecomers(self) -> list[VolumeReading]:
        """Scans that the signed version lacks, while there is no amendment; the worst first."""
        late = (r for r in self.draft.readings if not self.in_hand.reading(r.scan))
        return sorted(late, key=lambda reading: reading.concern)

    @property
    def changed_since_signing(self) -> bool:
        """A scan has come, gone or moved, or one in another exam may make the result worse."""
        draft, in_force = (
            {(r.scan, r.clock) for r in exam.readings} for exam in (self.draft, self.in_force)
        )
        worse = OUTCOMES.index(self.draft.result) < OUTCOMES.index(self.in_force.result)
        return draft != in_force or (worse and bool(self.draft.strays))

    @property
    def state(self) -> ExamState:
        readings = self.draft.readings
        if self.frozen:
            return "signed"
        if not all(reading.settled for reading in readings):
            return "new"
        looked = self.opened or any(reading.overrule for reading in readings)
        return "reviewed" if looked and not self.unopened else "scored"
