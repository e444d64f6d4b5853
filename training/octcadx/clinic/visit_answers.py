"""A person's answer to the question of which scans make one visit."""

import sqlite3

from octcadx.clinic.exam_loading import load_record
from octcadx.clinic.visit_questions import compare_visits
from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.study.exams.biopsies import conflicting_diagnoses, diagnosis_covering
from octcadx.study.exams.visit_evidence import mark_one_visit, mark_separate_visits
from octcadx.study.exams.visits import move_scans, split_exam
from octcadx.study.history import ActionKind
from octcadx.study.study import Study

_CONFLICTING_PATHOLOGY = tr_noop(
    "These exams have different pathology for one position: {one} and {other}. "
    "Correct one of the two results, then join the exams."
)
_AMBIGUOUS_PATHOLOGY = tr_noop(
    "The pathology result {diagnosis} could belong to either visit. "
    "Withdraw the result, separate the visits, then enter the result for the right visit."
)


def join_visits(study: Study, exam_id: int, other: int | None = None) -> int:
    """Confirm that this exam's scans are one visit, together with those of the `other` exam.

    With no `other`, this answers the question of whether one exam holds two visits. Returns the
    exam that now has the scans: the one that is signed, or else the one that had more scans.
    Exams with different pathology for one position cannot be joined.
    """
    with study.database.transaction() as sql:
        study.database.record(sql, ActionKind.JOIN_VISITS, exam=exam_id, other=other)
        if other is not None:
            _require_same_patient(sql, exam_id, other)
            records = [load_record(sql, exam) for exam in (other, exam_id)]
            if conflict := conflicting_diagnoses(sql, exam_id, other):
                raise UserError(tr(_CONFLICTING_PATHOLOGY, one=conflict[0], other=conflict[1]))
            source, target = sorted(records, key=lambda r: (bool(r.signed), len(r.draft.readings)))
            exam_id = target.draft.id
            move_scans(sql, [reading.scan for reading in source.draft.readings], exam_id)
        mark_one_visit(sql, exam_id)
    return exam_id


def separate_visits(study: Study, exam_id: int, other: int | None = None) -> int:
    """Confirm that this exam and the `other` exam are different visits, and return the other.

    With no `other`, the exam is split in two: the scans from its later folder, or else its
    repeated scans, move to a new exam on the same day.
    """
    with study.database.transaction() as sql:
        if other is None:
            other = _split_in_two(sql, exam_id)
        _require_same_patient(sql, exam_id, other)
        study.database.record(sql, ActionKind.SEPARATE_VISITS, exam=exam_id, other=other)
        mark_separate_visits(sql, exam_id, other)
    return other


def _split_in_two(sql: sqlite3.Connection, exam: int) -> int:
    readings = load_record(sql, exam).draft.readings
    visit = compare_visits(sql, [exam]).get(exam)
    scans = visit.second_visit(readings) if visit else []
    if not scans:
        raise UserError(tr("No position was scanned twice, so this exam is one visit."))
    if diagnosis := diagnosis_covering(sql, exam, scans):
        raise UserError(tr(_AMBIGUOUS_PATHOLOGY, diagnosis=diagnosis))
    return split_exam(sql, exam, scans)


def _require_same_patient(sql: sqlite3.Connection, exam: int, other: int) -> None:
    if exam == other or other not in compare_visits(sql, [exam]):
        raise UserError(tr("Choose two different exams of the same patient."))
