"""Finding exams in the study, and building each one from its stored rows."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date

from more_itertools import chunked, map_reduce

from octcadx.clinic.exam import Exam, ExamRecord
from octcadx.clinic.visit_questions import VisitComparison, compare_visits
from octcadx.diagnosis.patient import STATUSES, ExamVolume, assess
from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.study.exams.biopsies import biopsies_of
from octcadx.study.exams.records import ExamRow, exam_ids_of, exam_rows, reading_rows
from octcadx.study.study import Study

BATCH_SIZE = 200
"""How many exams are read in one transaction."""


def read_exam(study: Study, exam_id: int) -> ExamRecord:
    """Read an exam: its current draft, its latest signed version and its pathology.

    This scores nothing; `score_exams` does. The id comes from `find_exam` or `worklist`.
    """
    with study.database.snapshot() as sql:
        return load_record(sql, exam_id)


def read_exams(study: Study, exam_ids: Sequence[int]) -> Iterator[ExamRecord]:
    for batch in chunked(exam_ids, BATCH_SIZE):
        with study.database.snapshot() as sql:
            records = load_records(sql, batch)
        yield from records


def exams_by_day(study: Study, patient: str) -> dict[str, list[int]]:
    """A patient's exams, the earliest day first. A day's exams are in the order of the visits."""
    with study.database.snapshot() as sql:
        visits = compare_visits(sql, exam_ids_of(sql, patient)).values()
    return dict(map_reduce(visits, lambda visit: visit.row.day, lambda visit: visit.row.exam))


def find_exam(study: Study, patient: str, day: date | None = None, visit: int | None = None) -> int:
    """Return the id of a patient's exam. The patient ID may be in any letter case.

    `day` is needed if the patient was examined on several days, and `visit`, counted from 1, if
    there were several visits on that day.
    """
    by_day = exams_by_day(study, patient)
    if not by_day:
        raise UserError(tr("Patient {patient} has no exam.", patient=patient))
    exams = by_day.get(str(day)) if day else len(by_day) == 1 and max(by_day.values())
    if not exams:
        message = tr_noop("Patient {patient} was examined on {days}. Give one of these dates.")
        raise UserError(tr(message, patient=patient, days=", ".join(by_day)))
    if (visit is None and len(exams) > 1) or (visit or 1) not in range(1, len(exams) + 1):
        message = tr_noop("Give the number of patient {patient}'s visit on that day: 1 to {count}.")
        raise UserError(tr(message, patient=patient, count=len(exams)))
    return exams[(visit or 1) - 1]


def load_record(sql: sqlite3.Connection, exam_id: int) -> ExamRecord:
    for record in load_records(sql, [exam_id]):
        return record
    raise UserError(tr("This exam's scans have been moved to another exam."))


def load_records(sql: sqlite3.Connection, exam_ids: Sequence[int]) -> list[ExamRecord]:
    """The records of those exams that still exist, in the order given."""
    visits, biopsies = compare_visits(sql, exam_ids), biopsies_of(sql, exam_ids)
    related = {other.row.exam for e in exam_ids if e in visits for other in visits[e].related}
    readings, opened = defaultdict(list), defaultdict(set)
    for volume in reading_rows(sql, [*related.union(exam_ids)]):
        readings[volume.exam].append(volume.reading)
        if volume.opened:
            opened[volume.exam].add(volume.reading.scan)
    records = {
        row.id: ExamRecord(
            draft=_draft(row, visits.get(row.id), readings),
            signed=Exam.model_validate_json(row.signed_json) if row.signed_json else None,
            amending=row.amending,
            opened=frozenset(opened[row.id]),
            biopsies=tuple(biopsies.get(row.id, ())),
        )
        for row in exam_rows(sql, exam_ids)
    }
    return [records[exam] for exam in exam_ids if exam in records]


def _draft(
    row: ExamRow, visit: VisitComparison | None, readings: dict[int, list[ExamVolume]]
) -> Exam:
    own = readings[row.id]
    questions = visit.questions(readings) if visit else ()
    assessment = assess(own, visit_unclear=bool(questions))
    by_model = [reading.model_copy(update={"overrule": None}) for reading in own]
    draft = Exam(
        id=row.id,
        patient=row.patient,
        day=row.day,
        model=row.model,
        readings=tuple(own),
        assessment=assessment,
        by_model=assessment if by_model == own else assess(by_model, visit_unclear=bool(questions)),
        overrule=row.overrule,
        conclusion=row.conclusion,
        visit=visit.number if visit else None,
        questions=questions,
    )
    if _overrule_has_lapsed(draft, row.overrule_basis):
        return draft.model_copy(update={"overrule": None, "lapsed": draft.overrule})
    return draft


def overrule_basis(exam: Exam) -> str:
    """The volumes and verdicts that the doctor can see, as JSON to store with an overrule."""
    return json.dumps([entry for entry, _ in _basis_entries(exam)])


def _basis_entries(exam: Exam) -> Iterator[tuple[list[object], ExamVolume]]:
    """A volume that was seen only as another exam's counts as new once it joins this exam."""
    for reading in exam.readings:
        yield [reading.scan, reading.status], reading
    for reading in exam.readings_elsewhere:
        yield [reading.scan, reading.status, "elsewhere"], reading


def _overrule_has_lapsed(exam: Exam, basis: str | None) -> bool:
    """The doctor's result must not hide a worse volume that the doctor did not know of."""
    if exam.overrule is None:
        return False
    known, worse = json.loads(basis or "[]"), STATUSES[: STATUSES.index(exam.overrule.verdict)]
    return any(r.status in worse and entry not in known for entry, r in _basis_entries(exam))
