"""A person's answer to which scans make one visit."""

import json
import sqlite3

from octcadx.clinic.records import record_of
from octcadx.clinic.visit_questions import visit_statuses
from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.study.exams.visits import move_scans, split_off
from octcadx.study.history import ActionKind
from octcadx.study.study import Study


def join_visits(study: Study, exam_id: int, other: int | None = None) -> int:
    """The scans of this exam, and of the `other` if one is given, are one visit.

    Returns the exam that has them: the one that is signed, or else the one with more scans.
    """
    with study.database.transaction() as sql:
        study.database.record(sql, ActionKind.JOIN_VISITS, exam=exam_id, other=other)
        if other is not None:
            _require_same_patient(sql, exam_id, other)
            records = [record_of(sql, exam) for exam in (other, exam_id)]
            _require_same_pathology(sql, exam_id, other)
            gone, kept = sorted(records, key=lambda r: (bool(r.signed), len(r.draft.readings)))
            exam_id = kept.draft.id
            move_scans(sql, [reading.scan for reading in gone.draft.readings], exam_id)
        last = "SELECT coalesce(max(id), 0) FROM scans WHERE exam = ?1"
        sql.execute(f"UPDATE exams SET one_visit = ({last}) WHERE id = ?1", (exam_id,))
    return exam_id


def separate_visits(study: Study, exam_id: int, other: int | None = None) -> int:
    """This exam and the `other` are different visits. With none, this exam is split in two.

    Returns the other exam.
    """
    with study.database.transaction() as sql:
        if other is None:
            readings, filings = (
                record_of(sql, exam_id).draft.readings,
                visit_statuses(sql, [exam_id]),
            )
            second = filings[exam_id].second_visit(readings) if exam_id in filings else []
            if not second:
                raise UserError(tr("No position was scanned twice, so this exam is one visit."))
            _require_no_shared_biopsy(sql, exam_id, second)
            other = split_off(sql, exam_id, second)
        _require_same_patient(sql, exam_id, other)
        study.database.record(sql, ActionKind.SEPARATE_VISITS, exam=exam_id, other=other)
        query = "INSERT OR REPLACE INTO separate_visits SELECT ?, ?, max(id) FROM scans"
        sql.executemany(query, ((exam_id, other), (other, exam_id)))
    return other


def _require_same_patient(sql: sqlite3.Connection, exam: int, other: int) -> None:
    if exam == other or other not in visit_statuses(sql, [exam]):
        raise UserError(tr("That is not another exam of this patient."))


def _require_same_pathology(sql: sqlite3.Connection, exam: int, other: int) -> None:
    query = """SELECT one.diagnosis, two.diagnosis FROM place_diagnoses AS one
        JOIN place_diagnoses AS two USING (clock)
        WHERE one.exam = ? AND two.exam = ? AND one.diagnosis != two.diagnosis"""
    if both := sql.execute(query, (exam, other)).fetchone():
        words = tr_noop(
            "These exams have different pathology for one position: {one} and {other}. "
            "Correct one of them first."
        )
        raise UserError(tr(words, one=both[0], other=both[1]))


def _require_no_shared_biopsy(sql: sqlite3.Connection, exam: int, leaving: list[int]) -> None:
    query = """SELECT diagnosis FROM place_diagnoses AS biopsy JOIN scans
        ON biopsy.clock IN (0, scans.clock) AND action > added
        WHERE biopsy.exam = ? AND scans.id IN (SELECT value FROM json_each(?))"""
    if found := sql.execute(query, (exam, json.dumps(leaving))).fetchone():
        words = tr_noop(
            "The pathology {diagnosis} could belong to either visit. "
            "Take it back, separate the visits, and enter it in the right one."
        )
        raise UserError(tr(words, diagnosis=found[0]))
