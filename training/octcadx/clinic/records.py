"""Reading exams from the study."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from more_itertools import chunked

from octcadx.clinic.exam import Biopsy, Exam, Record
from octcadx.diagnosis.finding import Finding
from octcadx.diagnosis.patient import STATUSES, Overrule, Reading, assess
from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.study.findings import QUALITY_ALONE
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
    SELECT scans.exam, scans.id, clock, taken, synthetic,
        (SELECT json FROM findings WHERE digest = scans.digest
            AND model IN ({MODEL_OF_EXAM}, {QUALITY_ALONE}) ORDER BY model DESC),
        EXISTS (SELECT 1 FROM viewings WHERE scan = scans.id AND model = {MODEL_OF_EXAM}),
        {_OVERRULE}
    FROM scans JOIN exams ON scans.exam = exams.id
    LEFT JOIN overrules ON action = (SELECT max(action) FROM overrules WHERE scan = scans.id)
    LEFT JOIN history ON history.id = action
    WHERE scans.exam {_WANTED} ORDER BY taken, scans.id
"""
_BIOPSIES = f"""
    SELECT action, exam, nullif(clock, 0), NULL, diagnosis FROM biopsies WHERE exam {_WANTED}
    UNION ALL
    SELECT action, exam, clock, CASE WHEN clock IS NULL THEN scan END, diagnosis
    FROM scans JOIN pathology ON scan = scans.id WHERE exam {_WANTED}
    ORDER BY 1
"""


def read_exam(study: Study, exam_id: int) -> Record:
    with study.database.snapshot() as sql:
        return record_of(sql, exam_id)


def read_exams(study: Study, exam_ids: Sequence[int]) -> Iterator[Record]:
    for some in chunked(exam_ids, BATCH):
        with study.database.snapshot() as sql:
            records = records_of(sql, some)
        yield from records


def exams_of(study: Study, patient: str) -> dict[str, int]:
    """By day, the earliest first."""
    query = "SELECT day, id FROM exams WHERE patient = ? ORDER BY day"
    return dict(study.database.rows(query, patient_key(patient)))


def find_exam(study: Study, patient: str, day: date | None = None) -> int:
    """The day may be left out if she has had one exam."""
    hers = exams_of(study, patient)
    if not hers:
        raise UserError(tr("Patient {patient} has no exam.", patient=patient))
    if exam := hers.get(str(day)) if day else len(hers) == 1 and max(hers.values()):
        return exam
    raise UserError(
        tr(
            "Patient {patient} was examined on {days}. Say which day.",
            patient=patient,
            days=", ".join(hers),
        )
    )


def record_of(sql: sqlite3.Connection, exam_id: int) -> Record:
    for record in records_of(sql, [exam_id]):
        return record
    raise UserError(tr("This exam's scans have been moved to another."))


def records_of(sql: sqlite3.Connection, exam_ids: Sequence[int]) -> list[Record]:
    wanted = (json.dumps(exam_ids),)
    readings, opened = defaultdict(list), defaultdict(set)
    for exam, scan, clock, taken, synthetic, found, seen, *hers in sql.execute(_READINGS, wanted):
        finding = Finding.model_validate_json(found) if found else None
        known = {"scan": scan, "clock": clock, "taken": taken, "synthetic": synthetic}
        readings[exam].append(Reading(**known, finding=finding, overrule=_overrule(*hers)))
        if seen:
            opened[exam].add(scan)
    diagnoses: dict[int, dict[Any, str | None]] = defaultdict(dict)
    for _, exam, clock, scan, diagnosis in sql.execute(_BIOPSIES, wanted):
        diagnoses[exam][clock, scan] = diagnosis

    records = {}
    for row in sql.execute(_EXAMS, wanted):
        exam, patient, day, model, conclusion, amending, signed, basis, *hers = row
        its, assessment = readings[exam], assess(readings[exam])
        unaided = [reading.model_copy(update={"overrule": None}) for reading in its]
        own = _overrule(*hers)
        lapsed = own if own and _has_lapsed(own, basis, its) else None
        draft = Exam(
            id=exam,
            patient=patient,
            day=day,
            model=model,
            readings=tuple(its),
            assessment=assessment,
            by_model=assessment if unaided == its else assess(unaided),
            overrule=None if lapsed else own,
            lapsed=lapsed,
            conclusion=conclusion,
        )
        places = diagnoses[exam].items()
        biopsies = tuple(Biopsy(clock=c, scan=s, diagnosis=d) for (c, s), d in places if d)
        latest = Exam.model_validate_json(signed) if signed else None
        records[exam] = Record(draft, latest, amending, frozenset(opened[exam]), biopsies)
    return [records[exam] for exam in exam_ids if exam in records]


def basis_of(readings: Sequence[Reading]) -> str:
    """What her result for the patient was given on."""
    return json.dumps([(reading.scan, reading.status) for reading in readings])


def _has_lapsed(hers: Overrule, basis: str, readings: Sequence[Reading]) -> bool:
    """It must not hide a worse volume that she did not know of."""
    known, worse = json.loads(basis), STATUSES[: STATUSES.index(hers.verdict)]
    return any(r.status in worse and [r.scan, r.status] not in known for r in readings)


def _overrule(verdict: Any, reason: str, author: str, time: str) -> Overrule | None:
    return Overrule(verdict=verdict, reason=reason, author=author, time=time) if verdict else None
