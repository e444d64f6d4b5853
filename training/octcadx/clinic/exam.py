"""An exam as it is now, and as it was signed.

Signed exams are stored as the JSON of these models, so their field names must not change.
"""

from dataclasses import dataclass
from typing import Literal, get_args

from octcadx.diagnosis.patient import (
    PATIENT_RESULTS,
    ExamVolume,
    FrozenModel,
    Overrule,
    PatientAssessment,
    PatientResult,
)
from octcadx.study.exams.biopsies import Biopsy

ExamState = Literal["new", "scored", "reviewed", "signed"]
STATES: tuple[ExamState, ...] = get_args(ExamState)


class Signature(FrozenModel):
    """Who signed a version of an exam, and when."""

    version: int
    signer: str
    time: str
    amendment: str | None
    """Why this version replaces the one before."""


class VisitAmbiguity(FrozenModel):
    """An open question about which scans make a visit. An exam with one is at best `review`."""

    other: int | None = None
    """Another exam that may be the same visit. None means that this exam may hold two visits."""
    day: str | None = None
    """The day of the other exam."""
    volumes: int = 0
    """How many volumes the other exam has."""
    strays: tuple[ExamVolume, ...] = ()
    """The other exam's volumes that are not low-risk, the worst first."""


class Exam(FrozenModel):
    """One visit of one patient, with everything that its result depends on.

    Signing stores the whole exam, so that no later model or rule can change it.
    """

    id: int
    patient: str | None
    day: str
    model: int | None
    """The id of the model that gives its verdicts."""
    readings: tuple[ExamVolume, ...]
    """The volumes, in the order in which they arrived."""
    assessment: PatientAssessment
    """The clock face and the biopsy sites, with the doctor's verdicts on the volumes."""
    by_model: PatientAssessment
    """The same, from the model's verdicts alone."""
    overrule: Overrule | None
    """The doctor's own result for the patient."""
    lapsed: Overrule | None = None
    """A result of the doctor's that no longer holds, because a worse volume was found later."""
    conclusion: str
    signature: Signature | None = None
    visit: int | None = None
    """The visit's number, from 1, if the patient had several exams that day."""
    questions: tuple[VisitAmbiguity, ...] = ()

    @property
    def readings_elsewhere(self) -> list[ExamVolume]:
        """The volumes that are not low-risk in other exams that may be the same visit."""
        return [reading for question in self.questions for reading in question.strays]

    @property
    def result(self) -> PatientResult:
        """The result for the patient: the doctor's if there is one, or else the assessment's."""
        if not self.overrule:
            return self.assessment.result
        return "incomplete" if self.overrule.verdict == "inadequate" else self.overrule.verdict

    @property
    def worst_first(self) -> list[ExamVolume]:
        """The volumes that count: each sector's, and any that is high-risk or has no position."""
        representatives = {sector.scan for sector in self.assessment.sectors.values()}
        counted = (
            r
            for r in self.readings
            if r.scan in representatives or not r.clock or r.status == "high-risk"
        )
        return sorted(counted, key=lambda reading: reading.severity_rank)

    @property
    def findings(self) -> list[ExamVolume]:
        """The volumes that the doctor should look at, the worst first."""
        return [r for r in self.worst_first if r.status not in ("low-risk", "unscored")]

    def reading(self, scan_id: int | None) -> ExamVolume | None:
        """The volume with this scan id, if the exam has it."""
        return next((reading for reading in self.readings if reading.scan == scan_id), None)


@dataclass(frozen=True)
class ExamRecord:
    """All that a study knows about an exam. `in_hand` is the version to show."""

    draft: Exam
    """The exam as its scans, findings and overrules are now."""
    signed: Exam | None
    """The latest signed version."""
    amending: str | None
    """The reason for the amendment, while one is open."""
    opened: frozenset[int]
    """The scans that someone has opened since the draft's model scored them."""
    biopsies: tuple[Biopsy, ...]

    @property
    def frozen(self) -> bool:
        """Whether the exam is signed, with no amendment open."""
        return self.signed is not None and self.amending is None

    @property
    def in_force(self) -> Exam:
        """The latest signed version, even during an amendment, or else the draft."""
        return self.signed or self.draft

    @property
    def in_hand(self) -> Exam:
        """The signed version while the exam is frozen, and otherwise the draft."""
        return self.in_force if self.frozen else self.draft

    @property
    def unopened(self) -> list[ExamVolume]:
        """The draft's findings that nobody has opened or overruled."""
        return [r for r in self.draft.findings if r.scan not in self.opened and not r.overrule]

    @property
    def late_readings(self) -> list[ExamVolume]:
        """The volumes that have joined a frozen exam since signing, the worst first."""
        late = (r for r in self.draft.readings if not self.in_hand.reading(r.scan))
        return sorted(late, key=lambda reading: reading.severity_rank)

    @property
    def changed_since_signing(self) -> bool:
        """Whether a scan has come, gone or moved, or one in another exam may worsen the result."""
        draft, in_force = (
            {(r.scan, r.clock) for r in exam.readings} for exam in (self.draft, self.in_force)
        )
        worse = PATIENT_RESULTS.index(self.draft.result) < PATIENT_RESULTS.index(
            self.in_force.result
        )
        return draft != in_force or (worse and bool(self.draft.readings_elsewhere))

    @property
    def state(self) -> ExamState:
        """How far the exam has got: `new`, `scored`, `reviewed` or `signed`."""
        readings = self.draft.readings
        if self.frozen:
            return "signed"
        if not all(reading.is_assessed for reading in readings):
            return "new"
        looked = self.opened or any(reading.overrule for reading in readings)
        return "reviewed" if looked and not self.unopened else "scored"
