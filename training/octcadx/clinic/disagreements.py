"""The biopsies whose pathology disagrees with the doctor's verdict or the model's."""

from collections.abc import Iterator

from octcadx.clinic.exam import Exam, ExamRecord
from octcadx.diagnosis.patient import FrozenModel, PatientResult, SectorStatus
from octcadx.study.exams.biopsies import Biopsy
from octcadx.study.settings import Settings


class Disagreement(FrozenModel):
    """A biopsy that was high-risk where the doctor or the model did not say so, or the reverse."""

    clock: int | None
    pathology: str
    missed: bool
    """True for a missed lesion, and False for a false alarm."""
    model: SectorStatus | PatientResult
    doctor: SectorStatus | PatientResult | None
    """None if the doctor has neither signed nor overruled."""
    scan: int | None
    """The id of the scan to look at, and to label."""


def disagreements_in(record: ExamRecord, settings: Settings) -> Iterator[Disagreement]:
    """Only `high-risk` counts as positive. With no position, the patient's result is compared."""
    exam = record.in_force
    has_lesion = any(settings.is_high_risk(biopsy.diagnosis) for biopsy in record.biopsies)
    for biopsy in record.biopsies if exam.readings else ():
        is_high_risk = settings.is_high_risk(biopsy.diagnosis)
        if has_lesion and not (is_high_risk or biopsy.clock or biopsy.scan):
            continue  # one benign sample does not clear a patient who has a lesion elsewhere
        model, doctor, scan = _verdicts(exam, biopsy)
        given = [verdict for verdict in (model, doctor) if verdict not in (None, "unscored")]
        if any((verdict == "high-risk") != is_high_risk for verdict in given):
            yield Disagreement(
                clock=biopsy.clock,
                pathology=biopsy.diagnosis,
                missed=is_high_risk,
                model=model,
                doctor=doctor,
                scan=scan,
            )


def _verdicts(
    exam: Exam, biopsy: Biopsy
) -> tuple[SectorStatus | PatientResult, SectorStatus | PatientResult | None, int | None]:
    """The model's verdict, the doctor's verdict and the scan, at the place of the biopsy."""
    if biopsy.clock:
        final, by_model = (one.sectors[biopsy.clock] for one in (exam.assessment, exam.by_model))
        overruled = any(r.overrule for r in exam.readings if r.clock == biopsy.clock)
        scan = by_model.scan if by_model.status == "high-risk" else final.scan
        return by_model.status, final.status if exam.signature or overruled else None, scan
    if biopsy.scan:
        reading = exam.reading(biopsy.scan)
        if reading is None:  # the scan arrived after signing
            return "unscored", None, biopsy.scan
        decided = exam.signature or reading.overrule
        return reading.by_model, reading.status if decided else None, reading.scan
    decided = exam.signature or exam.overrule
    scored = all(reading.by_model != "unscored" for reading in exam.readings)
    worst = next((reading.scan for reading in exam.worst_first), None)
    return exam.by_model.result if scored else "unscored", exam.result if decided else None, worst
