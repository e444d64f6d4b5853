"""Results as files: an exam's PDF, and a table of all the exams."""

import os
import re
from itertools import count
from pathlib import Path

from octcadx.clinic import exam_text
from octcadx.clinic.exam import Exam, ExamRecord
from octcadx.clinic.exam_loading import read_exam, read_exams
from octcadx.clinic.report.assets import ReportAssets, report_assets
from octcadx.diagnosis.patient import CLOCKS
from octcadx.errors import UserError
from octcadx.files import write_new
from octcadx.language import Language, current_language, tr, using_language
from octcadx.study.exams.records import all_exam_ids
from octcadx.study.exams.signatures import signed_version
from octcadx.study.models import Model
from octcadx.study.study import Study
from octcadx.tables.reading import table_bytes

_HEADER = (
    *("patient", "date", "state", "version", "signer", "signed", "result", "model_result"),
    *("complete", "biopsy_sites", *(f"c{clock:02}" for clock in CLOCKS), "overruled"),
    *("conclusion", "pathology", "model", "synthetic", "result_of_changed_scans", "visit"),
)


def write_report(
    study: Study,
    exam_id: int,
    file: str | os.PathLike[str],
    language: Language | None = None,
    version: int | None = None,
) -> Exam:
    """Write an exam's report to a new PDF file, and return the version of the exam that it shows.

    This is the signed `version` if one is given, and otherwise the latest signed version. An exam
    that was never signed is marked as a draft. `language` is "en" or "zh_CN".
    """
    from octcadx.clinic.report.pdf import render  # ReportLab is slow to import

    record = read_exam(study, exam_id)
    if record.signed or version is not None:
        exam, assets = _signed(study, exam_id, version)
    else:
        exam, assets = record.draft, report_assets(study, record.draft)
    with using_language(language or current_language()):
        write_new(Path(file), render(exam, assets, _version_notice(record, exam)))
    return exam


def new_report_path(
    study: Study, exam_id: int, folder: Path | None = None, version: int | None = None
) -> Path:
    """An unused path for a report, valid on any system whatever the patient ID contains."""
    exam = read_exam(study, exam_id).in_force
    patient = re.sub(r"[^\w-]+", "_", exam.patient or "unknown")[:50]
    number = version or (exam.signature and exam.signature.version)
    stem = f"{exam.day} {patient} {f'v{number}' if number else 'draft'}"
    names = (f"{stem} ({copy}).pdf" if copy > 1 else f"{stem}.pdf" for copy in count(1))
    paths = ((folder or study.folder / "reports") / name for name in names)
    return next(path for path in paths if not path.exists())


def export_results(study: Study, file: str | os.PathLike[str]) -> int:
    """Write a new CSV file with a row for each exam, and return the number of rows.

    A signed exam's row shows its latest signed version. The table is always in English.
    """
    exams = all_exam_ids(study.database)
    models = {model.id: model for model in study.models.all()}
    with using_language("en"):  # programs read it too
        rows = [_row(one, models.get(one.in_force.model or 0)) for one in read_exams(study, exams)]
    write_new(Path(file), table_bytes(_HEADER, rows))
    return len(rows)


def _signed(study: Study, exam_id: int, version: int | None) -> tuple[Exam, ReportAssets]:
    if (stored := signed_version(study.database, exam_id, version)) is None:
        raise UserError(tr("This exam has no signed version {version}.", version=version))
    exam = Exam.model_validate_json(stored.exam_json)
    return exam, ReportAssets.model_validate_json(stored.assets_json)


def _version_notice(record: ExamRecord, exam: Exam) -> str:
    if exam.signature != record.in_force.signature:
        return tr("A later version replaces this one.")
    if record.changed_since_signing:
        return exam_text.change_notice(record)
    return tr("This version is being amended.") if record.amending else ""


def _row(record: ExamRecord, model: Model | None) -> list[object]:
    exam, assessment = record.in_force, record.in_force.assessment
    signed = exam.signature
    overruled = [
        f"{exam_text.position_label(r.clock)}: {exam_text.overrule_note(r)}"
        for r in exam.readings
        if r.overrule
    ]
    return [
        exam.patient or "",
        exam.day,
        "signed" if signed else record.state,
        *((signed.version, signed.signer, signed.time) if signed else ("", "", "")),
        exam.result,
        exam.by_model.result,
        assessment.complete,
        "; ".join(f"C{site.clock:02}" if site.clock else "unknown" for site in assessment.sites),
        *(sector.status for sector in assessment.sectors.values()),
        "; ".join(filter(None, [exam_text.overrule_note(exam), *overruled])),
        exam.conclusion,
        exam_text.pathology_summary(record.biopsies),
        model.name if model else "",
        any(r.synthetic for r in exam.readings) or bool(model and model.card.synthetic),
        record.draft.result if record.changed_since_signing else "",
        record.draft.visit or 1,
    ]
