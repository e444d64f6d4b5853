"""Reading exams from the study."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from more_itertools import chunked, map_reduce

from octcadx.clinic.exam import Exam, ExamRecord
from octcadx.clinic.visit_questions import visit_statuses
from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.patient import STATUSES, Overrule, VolumeReading, assess
from octcadx.diagnosis.verdict import if_whole
from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.study.exams.biopsies import biopsies_of
from octcadx.study.exams.findings import QUALITY_ALONE
from octcadx.study.exams.verdicts import frames_expected
from octcadx.study.patients import patient_key
from octcadx.study.study import Study

MODEL_OF_EXAM = "coalesce(exams.model, (SELECT id FROM models WHERE active AND role = 'verdict'))"
BATCH = 200

_WANTED = "IN (SELECT value FROM json_each(?1))"
_OVERRULE = "verdict, reason, author, history.time"
_EXAMS = f"""
    SELECT exams.id, name, day, {MODEL_OF_EXAM}, conclusion, amending,
        (SELECT json FROM signatures WHERE exam = exams.id ORDER BY version DESC),
        basis, {_OVERRULE}
    FROM exams
    LEFT JOIN overrules ON action = (SELECT max(action) FROM overrules WHERE exam = exams.id)
    LEFT JOIN history ON history.id = action
    WHERE exams.id {_WANTED}
"""
_READINGS = f"""
    SELECT scans.exam, scans.id, clock, taken, synthetic, frames,
        (SELECT json FROM findings WHERE digest = scans.digest
            AND model IN ({MODEL_OF_EXAM}, {QUALITY_ALONE}) ORDER BY model DESC),
        EXISTS (SELECT 1 FROM viewings WHERE scan = scans.id AND model = {MODEL_OF_EXAM}),
        {_OVERRULE}
    FROM scans JOIN exams ON scans.exam = exams.id
    LEFT JOIN overrules ON action = (SELECT max(action) FROM overrules WHERE scan = scans.id)
    LEFT JOIN history ON history.id = action
    WHERE scans.exam {_WANTED} ORDER BY arrived, taken, scans.id
"""


def read_exam(study: Study, exam_id: int) -> ExamRecord:
    with study.database.snapshot() as sql:
        return record_of(sql, exam_id)


def read_exams(study: Study, exam_ids: Sequence[int]) -> Iterator[ExamRecord]:
    for some in chunked(exam_ids, BATCH):
        with study.database.snapshot() as sql:
            records = records_of(sql, some)
        yield from records


def exams_of(study: Study, patient: str) -> dict[str, list[int]]:
    """By day, the earliest first. A day's exams are in the order of their visits' numbers."""
    query = "SELECT id FROM exams WHERE patient = ?"
    with study.database.snapshot() as sql:
        hers = visit_statuses(
            sql, [exam for (exam,) in sql.execute(query, (patient_key(patient),))]
        )
    return dict(map_reduce(hers.values(), lambda one: one.day, lambda one: one.exam))


def find_exam(study: Study, patient: str, day: date | None = None, visit: int | None = None) -> int:
    """The day may be left out if she has had one, and the visit if she had one that day."""
    hers = exams_of(study, patient)
    if not hers:
        raise UserError(tr("Patient {patient} has no exam.", patient=patient))
    that_day = hers.get(str(day)) if day else len(hers) == 1 and max(hers.values())
    if not that_day:
        words = tr_noop("Patient {patient} was examined on {days}. Say which day.")
        raise UserError(tr(words, patient=patient, days=", ".join(hers)))
    if (visit is None and len(that_day) > 1) or (visit or 1) not in range(1, len(that_day) + 1):
        words = tr_noop("Say which visit of patient {patient} on that day, from 1 to {count}.")
        raise UserError(tr(words, patient=patient, count=len(that_day)))
    return that_day[(visit or 1) - 1]


def record_of(sql: sqlite3.Connection, exam_id: int) -> ExamRecord:
    for record in records_of(sql, [exam_id]):
        return record
    raise UserError(tr("This exam's scans have been moved to another."))


def records_of(sql: sqlite3.Connection, exam_ids: Sequence[int]) -> list[ExamRecord]:
    filings, biopsies = visit_statuses(sql, exam_ids), biopsies_of(sql, exam_ids)
    related = {one.exam for exam in exam_ids if exam in filings for one in filings[exam].related}
    readings, opened = _readings_of(sql, [*related.union(exam_ids)])
    records = {}
    for row in sql.execute(_EXAMS, (json.dumps(exam_ids),)):
        exam, patient, day, model, conclusion, amending, signed, basis, *hers = row
        its, filing = readings[exam], filings.get(exam)
        questions = filing.questions(readings) if filing else ()
        assessment = assess(its, in_doubt=bool(questions))
        unaided = [reading.model_copy(update={"overrule": None}) for reading in its]
        draft = Exam(
            id=exam,
            patient=patient,
            day=day,
            model=model,
            readings=tuple(its),
            assessment=assessment,
            by_model=assessment if unaided == its else assess(unaided, in_doubt=bool(questions)),
            overrule=_overrule(*hers),
            conclusion=conclusion,
            visit=filing.visit if filing else None,
            questions=questions,
        )
        if draft.overrule and _has_lapsed(draft.overrule, basis, draft):
            draft = draft.model_copy(update={"overrule": None, "lapsed": draft.overrule})
        latest = Exam.model_validate_json(signed) if signed else None
        pathology = tuple(biopsies.get(exam, ()))
        records[exam] = ExamRecord(draft, latest, amending, frozenset(opened[exam]), pathology)
    return [records[exam] for exam in exam_ids if exam in records]


def _readings_of(
    sql: sqlite3.Connection, exam_ids: Sequence[int]
) -> tuple[dict[int, list[VolumeReading]], dict[int, set[int]]]:
    """By exam, its readings and the scans that someone has opened."""
    readings, opened = defaultdict(list), defaultdict(set)
    expected = {exam: frames_expected(sql, exam) for exam in exam_ids}
    for row in sql.execute(_READINGS, (json.dumps(exam_ids),)):
        exam, scan, clock, taken, synthetic, frames, found, seen, *hers = row
        finding = None
        if found:
            finding = if_whole(VolumeFinding.model_validate_json(found), frames, expected[exam])
        known = {"scan": scan, "clock": clock, "taken": taken, "synthetic": synthetic}
        readings[exam].append(VolumeReading(**known, finding=finding, overrule=_overrule(*hers)))
        if seen:
            opened[exam].add(scan)
    return readings, opened


def basis_of(exam: Exam) -> str:
    """What her result for the patient was given on."""
    return json.dumps([known for known, _ in _volumes_known(exam)])


def _volumes_known(exam: Exam) -> Iterator[tuple[list[object], VolumeReading]]:
    """One that she knew of only as another exam's is news once it joins this one."""
    for one in exam.readings:
        yield [one.scan, one.status], one
    for one in exam.strays:
        yield [one.scan, one.status, "elsewhere"], one


def _has_lapsed(hers: Overrule, basis: str, exam: Exam) -> bool:
    """It must not hide a worse volume that she did not know of."""
    known, worse = json.loads(basis), STATUSES[: STATUSES.index(hers.verdict)]
    return any(one.status in worse and mark not in known for mark, one in _volumes_known(exam))


def _overrule(verdict: Any, reason: str, author: str, time: str) -> Overrule | None:
    return Overrule(verdict=verdict, reason=reason, author=author, time=time) if verdict else None
