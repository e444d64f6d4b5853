"""The list of exams, worst first. Each one's line is stored, so a long list opens at once."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from octcadx.clinic.disagreements import Disagreement, disagreements_in
from octcadx.clinic.exam import ExamRecord, ExamState
from octcadx.clinic.records import BATCH, records_of
from octcadx.diagnosis.patient import OUTCOMES, FrozenModel, PatientResult, VolumeReading
from octcadx.study.database import timestamp
from octcadx.study.study import Study
from octcadx.text import normalise_name

# About as long as a patient stays.
ALERT_TIME = timedelta(hours=1)


class WorklistRow(FrozenModel):
    exam: int
    patient: str | None
    day: str
    state: ExamState
    result: PatientResult
    complete: bool
    volumes: int
    changed_since_signing: bool
    alerts: tuple[VolumeReading, ...]
    disagreements: tuple[Disagreement, ...]
    visit: int | None
    """From 1, if the patient had several exams that day."""
    has_question: bool
    """It is unclear which scans make this visit."""
    strays: tuple[int, ...]
    """The scans among the alerts that are in another exam of the patient."""


@dataclass(frozen=True)
class Worklist:
    lines: list[WorklistRow]
    total: int
    """How many match, which may be more than were asked for."""


def worklist(
    study: Study,
    search: str = "",
    state: ExamState | None = None,
    disputed: bool = False,
    day: date | None = None,
    limit: int | None = None,
) -> Worklist:
    """`search` is part of a patient's id or of a date. `disputed`: where pathology disagrees."""
    _bring_up_to_date(study)
    matching = """FROM exams WHERE line IS NOT NULL AND state = coalesce(?2, state)
        AND disputed >= ?3 AND day = coalesce(?4, day)
        AND (?1 = '' OR instr(patient, ?1) OR instr(day, ?1))"""
    values = normalise_name(search), state, disputed, day and day.isoformat()
    query = f"SELECT line {matching} ORDER BY urgency, day DESC, id DESC LIMIT ?5"
    with study.database.snapshot() as sql:
        lines = sql.execute(query, (*values, limit or -1)).fetchall()
        (total,) = sql.execute(f"SELECT count(*) {matching}", values).fetchone()
    return Worklist([WorklistRow.model_validate_json(line) for (line,) in lines], total)


def alerts(study: Study) -> list[tuple[WorklistRow, VolumeReading]]:
    """Scans that have lately come, and need a rescan, or bear on an exam that looked finished."""
    _bring_up_to_date(study)
    query = """SELECT scan, line FROM arrivals JOIN scans ON scan = scans.id
        JOIN exams ON exam = exams.id OR scans.patient = exams.patient
        WHERE time > ? AND json_array_length(line, '$.alerts')
        GROUP BY scan, exams.id ORDER BY arrived DESC, taken DESC"""
    rows = study.database.rows(query, timestamp(datetime.now(UTC) - ALERT_TIME))
    lines = ((scan, WorklistRow.model_validate_json(line)) for scan, line in rows)
    return [(line, one) for scan, line in lines for one in line.alerts if one.scan == scan]


def _bring_up_to_date(study: Study) -> None:
    stale = f"SELECT id FROM exams WHERE stale LIMIT {BATCH}"
    store = "UPDATE exams SET stale = 0, state = ?, urgency = ?, disputed = ?, line = ?"
    while study.database.rows(stale):
        with study.database.transaction() as sql:
            for record in records_of(sql, [exam for (exam,) in sql.execute(stale)]):
                line = _line(study, record)
                row = line.state, _urgency(record), bool(line.disagreements), line.model_dump_json()
                sql.execute(f"{store} WHERE id = ?", (*row, line.exam))


def _line(study: Study, record: ExamRecord) -> WorklistRow:
    exam, changed = record.in_hand, record.frozen and record.changed_since_signing
    urgent = [reading for reading in record.latecomers if reading.status == "high-risk"]
    # The smaller of the two exams is the one that may have gone astray.
    asked = [one for one in record.draft.questions if one.volumes <= len(record.draft.readings)]
    strays = [reading for one in asked for reading in one.strays if reading.is_lesion]
    if changed or not record.frozen:
        urgent += [reading for reading in record.draft.findings if reading.status == "inadequate"]
    # A signed low-risk must not stand in the list for a patient whose new scan is high-risk.
    results = (exam.result, record.draft.result) if changed else (exam.result,)
    return WorklistRow(
        exam=exam.id,
        patient=exam.patient,
        day=exam.day,
        state=record.state,
        result=min(results, key=OUTCOMES.index),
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
    """Signed exams come last, but first of all if their scans have changed since."""
    if record.frozen and record.changed_since_signing:
        return -1
    return OUTCOMES.index(record.in_hand.result) + len(OUTCOMES) * record.frozen
