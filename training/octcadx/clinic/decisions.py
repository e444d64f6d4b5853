"""What a doctor decides: overruling, her conclusion, signing and amending."""

import sqlite3
from datetime import UTC, datetime

from octcadx.clinic.exam import Exam, ExamRecord, Signature
from octcadx.clinic.records import basis_of, read_exam, record_of
from octcadx.clinic.report.assets import report_assets
from octcadx.diagnosis.vote import VERDICTS, Verdict
from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.study.database import timestamp
from octcadx.study.history import ActionKind
from octcadx.study.study import Study

# So that a report keeps to two legible pages.
LONGEST_NAME, LONGEST_REASON, LONGEST_CONCLUSION = 80, 200, 1500


def overrule(
    study: Study, exam_id: int, verdict: Verdict | None, reason: str, scan: int | None = None
) -> None:
    """Her verdict on one scan, or else on the patient. None withdraws it."""
    if verdict not in (None, *VERDICTS):
        raise UserError(tr("A verdict is one of {names}.", names=", ".join(VERDICTS)))
    reason = required(reason, tr("a reason"), LONGEST_REASON) if verdict else ""
    with study.database.transaction() as sql:
        exam = _open_record(sql, exam_id).draft
        reading = exam.reading(scan)
        if scan is not None and reading is None:
            raise UserError(tr("That scan is no longer in this exam."))
        was = reading.by_model if reading else exam.by_model.result
        detail = {"exam": exam_id, "scan": scan, "model": exam.model, "was": was, "now": verdict}
        action = study.database.record(sql, ActionKind.OVERRULE, **detail)
        basis = None if reading else basis_of(exam)
        row = action, scan, None if reading else exam_id, verdict, reason, basis
        sql.execute("INSERT INTO overrules VALUES (?, ?, ?, ?, ?, ?)", row)


def conclude(study: Study, exam_id: int, conclusion: str) -> None:
    """Keep her draft, of any length."""
    with study.database.transaction() as sql:
        if conclusion != _open_record(sql, exam_id).draft.conclusion:
            study.database.record(sql, ActionKind.CONCLUDE, exam=exam_id, now=conclusion)
            sql.execute("UPDATE exams SET conclusion = ? WHERE id = ?", (conclusion, exam_id))


def note_opened(study: Study, scan: int, model: int) -> None:
    with study.database.transaction() as sql:
        sql.execute("INSERT OR IGNORE INTO viewings VALUES (?, ?)", (scan, model))


def sign(
    study: Study, exam_id: int, signer: str, conclusion: str | None = None, seen: Exam | None = None
) -> Exam:
    """Freeze the exam as a new version. `seen` is the draft that she had before her."""
    if conclusion is not None:
        conclude(study, exam_id, conclusion)
    draft = (before := read_exam(study, exam_id)).draft
    signer = required(signer, tr("the signer's name"), LONGEST_NAME)
    required(draft.conclusion, tr("a conclusion"), LONGEST_CONCLUSION)
    if obstacle := obstacle_to_signing(before):
        raise UserError(obstacle)
    exhibits = report_assets(study, draft).model_dump_json()  # it reads files, so before the lock
    expected = (seen or draft).model_copy(update={"conclusion": draft.conclusion})
    with study.database.transaction() as sql:
        record = _open_record(sql, exam_id)
        if not record.draft == draft == expected:
            raise UserError(tr("The exam has changed meanwhile, and was not signed. Look again."))
        last = record.signed and record.signed.signature
        version, now = last.version + 1 if last else 1, timestamp(datetime.now(UTC))
        signature = Signature(version=version, signer=signer, time=now, amendment=record.amending)
        signed = draft.model_copy(update={"signature": signature})
        action = study.database.record(
            sql, ActionKind.SIGN, exam=exam_id, version=version, signer=signer
        )
        row = exam_id, version, action, signed.model_dump_json(), exhibits
        sql.execute("INSERT INTO signatures VALUES (?, ?, ?, ?, ?)", row)
        query = "UPDATE exams SET model = ?, amending = NULL WHERE id = ?"
        sql.execute(query, (draft.model, exam_id))
    return signed


def amend(study: Study, exam_id: int, reason: str) -> None:
    """Open a signed exam for its next version. The signed one holds until that is signed."""
    reason = required(reason, tr("a reason"), LONGEST_REASON)
    with study.database.transaction() as sql:
        if record_of(sql, exam_id).signed is None:
            raise UserError(tr("This exam is not signed, so it needs no amendment."))
        study.database.record(sql, ActionKind.AMEND, exam=exam_id, reason=reason)
        sql.execute("UPDATE exams SET amending = ? WHERE id = ?", (reason, exam_id))


def last_signer(study: Study) -> str:
    """The name that this user last signed with."""
    query = """SELECT json_extract(detail, '$.signer') FROM signatures JOIN history ON action = id
        WHERE author = ? ORDER BY signatures.rowid DESC LIMIT 1"""
    return next((name for (name,) in study.database.rows(query, study.database.author)), "")


def obstacle_to_signing(record: ExamRecord) -> str | None:
    exam = record.draft
    if not (exam.readings or record.signed):
        return tr("This exam's scans have been moved to another.")
    if exam.patient is None:
        return tr("Say whose scan this is before you sign.")
    if waiting := sum(not reading.settled for reading in exam.readings):
        return tr("Volumes not yet scored: {count}. Wait, or give your own verdict.", count=waiting)
    return None


def required(text: str, what: str, longest: int) -> str:
    if not text.strip():
        raise UserError(tr("Please give {what}.", what=what))
    if len(text.strip()) > longest:
        raise UserError(tr("Please give {what} of at most {n:,} characters.", what=what, n=longest))
    return text.strip()


def _open_record(sql: sqlite3.Connection, exam_id: int) -> ExamRecord:
    if (record := record_of(sql, exam_id)).frozen:
        raise UserError(tr("This exam is signed. To change it, amend it."))
    return record
