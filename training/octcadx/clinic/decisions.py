"""What a doctor decides: overruling the model, writing a conclusion, signing and amending."""

import sqlite3
from datetime import UTC, datetime

from octcadx.clinic.exam import Exam, ExamRecord, Signature
from octcadx.clinic.exam_loading import load_record, overrule_basis, read_exam
from octcadx.clinic.report.assets import report_assets
from octcadx.diagnosis.vote import VERDICTS, Verdict
from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.study.database import timestamp
from octcadx.study.exams import signatures
from octcadx.study.exams.findings import write_viewing
from octcadx.study.exams.overrules import overrule_exam, overrule_scan
from octcadx.study.exams.records import write_conclusion
from octcadx.study.history import ActionKind
from octcadx.study.study import Study

# In characters. These keep a report to two legible pages.
_MAX_NAME, _MAX_REASON, _MAX_CONCLUSION = 80, 200, 1500
_CHANGED_WHILE_SIGNING = tr_noop(
    "The exam was not signed, because it changed while you were signing. "
    "Check the exam, then sign again."
)


def overrule(
    study: Study, exam_id: int, verdict: Verdict | None, reason: str, scan: int | None = None
) -> None:
    """Give the doctor's verdict in place of the model's, which is kept and is still printed.

    The verdict is for the volume whose id is `scan`, or for the patient if there is no `scan`.
    It needs a `reason` of at most 200 characters. A `verdict` of None withdraws an earlier one.
    A verdict for the patient lapses if a worse volume is found later. A signed exam must be
    amended first.
    """
    if verdict not in (None, *VERDICTS):
        raise UserError(tr("The verdict must be one of: {names}.", names=", ".join(VERDICTS)))
    reason = _required(reason, tr("a reason"), _MAX_REASON) if verdict else ""
    with study.database.transaction() as sql:
        exam = _editable_record(sql, exam_id).draft
        reading = exam.reading(scan)
        if scan is not None and reading is None:
            raise UserError(tr("That scan is no longer in this exam."))
        was = reading.by_model if reading else exam.by_model.result
        detail = {"exam": exam_id, "scan": scan, "model": exam.model, "was": was, "now": verdict}
        action = study.database.record(sql, ActionKind.OVERRULE, **detail)
        if reading:
            overrule_scan(sql, action, reading.scan, verdict, reason)
        else:
            overrule_exam(sql, action, exam_id, verdict, reason, overrule_basis(exam))


def save_conclusion(study: Study, exam_id: int, conclusion: str) -> None:
    """Save a draft of the conclusion. Its length is checked only on signing."""
    with study.database.transaction() as sql:
        if conclusion != _editable_record(sql, exam_id).draft.conclusion:
            study.database.record(sql, ActionKind.CONCLUDE, exam=exam_id, now=conclusion)
            write_conclusion(sql, exam_id, conclusion)


def mark_opened(study: Study, scan: int, model: int) -> None:
    """Record that someone has looked at this model's finding for the scan."""
    with study.database.transaction() as sql:
        write_viewing(sql, scan, model)


def sign(
    study: Study, exam_id: int, signer: str, conclusion: str | None = None, seen: Exam | None = None
) -> Exam:
    """Sign an exam, and return the signed version, which nothing can change afterwards.

    The exam needs a patient, and each of its volumes must be scored or overruled. `signer` is the
    name to print. `conclusion`, of at most 1,500 characters, replaces the saved draft of it.
    `seen` is the draft that the signer was looking at: if the exam has changed since, it is not
    signed.
    """
    if conclusion is not None:
        save_conclusion(study, exam_id, conclusion)
    draft = (before := read_exam(study, exam_id)).draft
    signer = _required(signer, tr("the signer's name"), _MAX_NAME)
    _required(draft.conclusion, tr("a conclusion"), _MAX_CONCLUSION)
    if obstacle := obstacle_to_signing(before):
        raise UserError(obstacle)
    # This reads the scans' files, so it comes before the study is locked.
    assets = report_assets(study, draft).model_dump_json()
    expected = (seen or draft).model_copy(update={"conclusion": draft.conclusion})
    with study.database.transaction() as sql:
        record = _editable_record(sql, exam_id)
        if not record.draft == draft == expected:
            raise UserError(tr(_CHANGED_WHILE_SIGNING))
        last = record.signed and record.signed.signature
        version, now = last.version + 1 if last else 1, timestamp(datetime.now(UTC))
        signature = Signature(version=version, signer=signer, time=now, amendment=record.amending)
        signed = draft.model_copy(update={"signature": signature})
        action = study.database.record(
            sql, ActionKind.SIGN, exam=exam_id, version=version, signer=signer
        )
        stored = signatures.SignedVersion(version, signed.model_dump_json(), assets)
        signatures.write_signature(sql, action, exam_id, draft.model, stored)
    return signed


def amend(study: Study, exam_id: int, reason: str) -> None:
    """Open a signed exam for its next version, which is printed with this `reason`.

    The signed version holds until the next one is signed, and every version is kept.
    """
    reason = _required(reason, tr("a reason"), _MAX_REASON)
    with study.database.transaction() as sql:
        if load_record(sql, exam_id).signed is None:
            raise UserError(tr("This exam is not signed, so it needs no amendment."))
        study.database.record(sql, ActionKind.AMEND, exam=exam_id, reason=reason)
        signatures.open_amendment(sql, exam_id, reason)


def last_signer(study: Study) -> str:
    """The name that this user last signed with."""
    return signatures.last_signer_name(study.database)


def obstacle_to_signing(record: ExamRecord) -> str | None:
    """A message that says why the exam cannot be signed, or None if it can."""
    exam = record.draft
    if not (exam.readings or record.signed):
        return tr("This exam's scans have been moved to another exam.")
    if exam.patient is None:
        return tr("Enter the patient ID for this scan before you sign.")
    if waiting := sum(not reading.is_assessed for reading in exam.readings):
        return tr(
            "Volumes not yet scored: {count}. "
            "Wait until they are scored, or give your own verdict with Overrule.",
            count=waiting,
        )
    return None


def _required(text: str, what: str, limit: int) -> str:
    if not text.strip():
        raise UserError(tr("Please give {what}.", what=what))
    if len(text.strip()) > limit:
        raise UserError(tr("Please give {what} in at most {n:,} characters.", what=what, n=limit))
    return text.strip()


def _editable_record(sql: sqlite3.Connection, exam_id: int) -> ExamRecord:
    if (record := load_record(sql, exam_id)).frozen:
        raise UserError(tr("This exam is signed. To change it, first choose Amend."))
    return record
