"""The list of exams, worst first. Each exam's row is stored, so that a long list opens at once."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from octcadx.clinic.disagreements import Disagreement, disagreements_in
from octcadx.clinic.exam import ExamRecord, ExamState
from octcadx.clinic.exam_loading import BATCH_SIZE, load_records
from octcadx.diagnosis.patient import PATIENT_RESULTS, ExamVolume, FrozenModel, PatientResult
from octcadx.study.exams import worklist_rows
from octcadx.study.study import Study

ALERT_TIME = timedelta(hours=1)
"""How long a new scan can raise an alert: about as long as a patient stays in the clinic."""


class WorklistRow(FrozenModel):
    """The summary of one exam in the worklist. It is stored as JSON, so its field names stay."""

    exam: int
    """The exam's id."""
    patient: str | None
    day: str
    state: ExamState
    result: PatientResult
    """If the exam has changed since signing, the worse of its signed and current results."""
    complete: bool
    volumes: int
    changed_since_signing: bool
    alerts: tuple[ExamVolume, ...]
    """Volumes that need a rescan, that are high-risk and came after signing, or that are strays."""
    disagreements: tuple[Disagreement, ...]
    visit: int | None
    """The visit's number, from 1, if the patient had several exams that day."""
    has_question: bool
    """Whether a person must say which scans make this visit."""
    strays: tuple[int, ...]
    """The ids of the scans in `alerts` that are in another exam, but may belong to this one."""


@dataclass(frozen=True)
class Worklist:
    """The exams that match a search."""

    lines: list[WorklistRow]
    """A row for each exam, the most urgent first."""
    total: int
    """How many exams match, which may be more than the limit."""


def worklist(
    study: Study,
    search: str = "",
    state: ExamState | None = None,
    disputed: bool = False,
    day: date | None = None,
    limit: int | None = None,
) -> Worklist:
    """List the study's exams, with the worst results first and the signed exams last.

    A signed exam whose scans have changed comes first of all. `search` is any part of a patient ID
    or of a date. `disputed` keeps only the exams whose pathology disagrees with the doctor or the
    model. This scores nothing; `score_exams` does.
    """
    _refresh_stale_rows(study)
    rows, total = worklist_rows.search_rows(study.database, search, state, disputed, day, limit)
    return Worklist([WorklistRow.model_validate_json(row) for row in rows], total)


def alerts(study: Study) -> list[tuple[WorklistRow, ExamVolume]]:
    """Recent scans that need a rescan, or that affect an exam that looked finished."""
    _refresh_stale_rows(study)
    arrivals = worklist_rows.recent_arrivals(study.database, datetime.now(UTC) - ALERT_TIME)
    rows = ((one.scan, WorklistRow.model_validate_json(one.row_json)) for one in arrivals)
    return [(row, reading) for scan, row in rows for reading in row.alerts if reading.scan == scan]


def _refresh_stale_rows(study: Study) -> None:
    while worklist_rows.has_stale_rows(study.database):
        with study.database.transaction() as sql:
            for record in load_records(sql, worklist_rows.stale_exam_ids(sql, BATCH_SIZE)):
                row = _summarise(study, record)
                worklist_rows.write_row(
                    sql,
                    row.exam,
                    row.model_dump_json(),
                    state=row.state,
                    urgency=_urgency(record),
                    disputed=bool(row.disagreements),
                )


def _summarise(study: Study, record: ExamRecord) -> WorklistRow:
    exam, changed = record.in_hand, record.frozen and record.changed_since_signing
    urgent = [reading for reading in record.late_readings if reading.status == "high-risk"]
    # Of two exams that may be one visit, the smaller is the one that may be misplaced.
    smaller = [one for one in record.draft.questions if one.volumes <= len(record.draft.readings)]
    strays = [reading for one in smaller for reading in one.strays if reading.is_lesion]
    if changed or not record.frozen:
        urgent += [reading for reading in record.draft.findings if reading.status == "inadequate"]
    # The list must not show a signed low-risk result for a patient whose new scan is high-risk.
    results = (exam.result, record.draft.result) if changed else (exam.result,)
    return WorklistRow(
        exam=exam.id,
        patient=exam.patient,
        day=exam.day,
        state=record.state,
        result=min(results, key=PATIENT_RESULTS.index),
        complete=exam.assessment.complete,
        volumes=len(exam.readings),
        changed_since_signing=changed,
        alerts=(*urgent, *strays),
        disagreements=tuple(disagreements_in(record, study.settings)),
        visit=record.draft.visit,
        has_question=bool(record.draft.questions),
        strays=tuple(reading.scan for reading in strays),
    )


def _urgency(record: ExamRecord) -> int:
    """The sort key. Signed exams come last, but first of all if their scans have changed."""
    if record.frozen and record.changed_since_signing:
        return -1
    return PATIENT_RESULTS.index(record.in_hand.result) + (
        len(PATIENT_RESULTS) if record.frozen else 0
    )
