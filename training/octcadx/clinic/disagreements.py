"""Where pathology went against the doctor or the model."""

from collections.abc import Iterator

from octcadx.clinic.exam import Exam, ExamRecord
from octcadx.diagnosis.patient import FrozenModel, PatientResult, SectorStatus
from octcadx.study.exams.biopsies import Biopsy
from octcadx.study.settings import Settings


class Disagreement(FrozenModel):
    clock: int | None
    pathology: str
    missed: bool
    """The pathology is high-risk; if not, this was a false alarm."""
    model: SectorStatus | PatientResult
    doctor: SectorStatus | PatientResult | None
    """None if she has neither signed nor overruled it."""
    scan: int | None
    """The volume to look at, and to label."""


def disagreements_in(record: ExamRecord, settings: Settings) -> Iterator[Disagreement]:
    """Only `high-risk` counts as positive. With no position, the patient's result is compared."""
    exam = record.in_force
    anywhere = any(settings.is_high_risk(biopsy.diagnosis) for biopsy in record.biopsies)
    for biopsy in record.biopsies if exam.readings else ():
        high = settings.is_high_risk(biopsy.diagnosis)
        if anywhere and not (high or biopsy.clock or biopsy.scan):
            continue  # one benign sample does not clear a patient who has a lesion elsewhere
        model, doctor, scan = _verdicts(exam, biopsy)
        given = [verdict for verdict in (model, doctor) if verdict not in (None, "unscored")]
        if any((verdict == "high-risk") != high for verdict in given):
            about = {"clock": biopsy.clock, "pathology": biopsy.diagnosis, "scan": scan}
            yield Disagreement.model_validate(
                about | {"missed": high, "model": model, "doctor": doctor}
            )


def _verdicts(
    exam: Exam, biopsy: Biopsy
) -> tuple[SectorStatus | PatientResult, SectorStatus | PatientResult | None, int | None]:
    """The model's, hers, and the scan."""
    if biopsy.clock:
        hers, models = (one.sectors[biopsy.clock] for one in (exam.assessment, exam.by_model))
        overruled = any(r.overrule for r in exam.readings if r.clock == biopsy.clock)
        scan = models.scan if models.status == "high-risk" else hers.scan
        return models.status, hers.status if exam.signature or overruled else None, scan
    if biopsy.scan:
        reading = exam.reading(biopsy.scan)
        if reading is None:  # it came after signing
            return "unscored", None, biopsy.scan
        decided = exam.signature or reading.overrule
        return reading.by_model, reading.status if decided else None, reading.scan
    decided = exam.signature or exam.overrule
    scored = all(reading.by_model != "unscored" for reading in exam.readings)
    worst = next((reading.scan for reading in exam.worst_first), None)
    return exam.by_model.result if scored else "unscored", exam.result if decided else None, worst
