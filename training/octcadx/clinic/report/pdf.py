"""The layout of an exam's report: a page of results, and a page of pictures."""

import io
from typing import Any

from more_itertools import grouper
from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Frame, Image, KeepInFrame, Spacer, Table

from octcadx.clinic import exam_text
from octcadx.clinic.exam import Exam
from octcadx.clinic.report.assets import ModelIdentity, ReportAssets
from octcadx.clinic.report.drawings import clock_face, heat_matrix, risk_scale
from octcadx.clinic.report.typesetting import GREY, box, font, grid, paragraph
from octcadx.clinic.verdict_styles import OVERRULED_MARK, VERDICT_STYLES
from octcadx.diagnosis.patient import CLOCKS, STATUSES, ExamVolume
from octcadx.language import tr, tr_noop

_MARGIN, _FOOTER = 42, 30
_WIDTH, _HEIGHT = A4[0] - 2 * _MARGIN, A4[1] - 2 * _MARGIN - _FOOTER
_CLOCK_SIZE, _MATRICES_ACROSS = 170, 6
_SYNTHETIC_MODEL = tr_noop(
    "The model was trained on synthetic scans, so its verdicts say nothing about a real patient."
)


def render(exam: Exam, assets: ReportAssets, remark: str = "") -> bytes:
    """The PDF's bytes. `remark` says what has happened to this version since it was signed."""
    pages = [_results_page(exam, assets, remark)]
    if assets.matrices:
        pages.append(_pictures_page(exam, assets))
    canvas = Canvas(pdf := io.BytesIO(), A4, initialFontName=font(), invariant=True)
    canvas.setTitle(tr("Cervical OCT report"))
    patient, day = (
        exam_text.patient_label(exam.patient),
        exam_text.visit_label(exam.day, exam.visit),
    )
    for number, parts in enumerate(pages, 1):
        footer = " · ".join([patient, day, f"{number}/{len(pages)}"])
        notices = [_synthetic_notice(exam, assets), tr(exam_text.RESEARCH_NOTICE), footer]
        _draw(canvas, parts, _MARGIN + _FOOTER, _HEIGHT)
        _draw(canvas, [paragraph("\n".join(notices), 7.5, GREY)], _MARGIN - 16, _FOOTER + 10)
        canvas.showPage()
    canvas.save()
    return pdf.getvalue()


def _draw(canvas: Canvas, parts: list[Any], bottom: float, height: float) -> None:
    """Draw the parts in a frame, scaled down if necessary so that nothing is cut off."""
    frame = Frame(_MARGIN, bottom, _WIDTH, height, 0, 0, 0, 0)
    frame.addFromList([KeepInFrame(_WIDTH, height, parts, fakeWidth=False)], canvas)


def _results_page(exam: Exam, assets: ReportAssets, remark: str) -> list[Any]:
    signature, style = exam.signature, VERDICT_STYLES[exam.result]
    draft = "" if signature else tr("DRAFT: this exam is not signed.")
    notices = (draft, remark, _synthetic_notice(exam, assets))
    who = tr("Patient: {patient}", patient=exam_text.patient_label(exam.patient))
    result = tr("Result: {result}", result=exam_text.verdict_label(exam.result))
    sites = [
        f"{rank}. {exam_text.biopsy_site_label(site)}"
        for rank, site in enumerate(exam.assessment.sites, 1)
    ]
    unresolved = " ".join(
        [exam_text.incomplete_reason(exam), *map(exam_text.visit_question, exam.questions)]
    )
    beside = [
        box(paragraph(result, 15, style.ink), _WIDTH - _CLOCK_SIZE - 16, style.fill),
        Spacer(0, 4),
        paragraph(f"{exam_text.overrule_note(exam)}\n{unresolved}"),
        _heading(exam_text.biopsy_sites_heading(exam)),
        paragraph("\n".join(sites) or tr("None found.")),
    ]
    overruled = tr("Overruled")
    legend = " · ".join([*map(exam_text.verdict_label, STATUSES), f"{OVERRULED_MARK} {overruled}"])
    signed = []
    if signature:
        zone = exam_text.local_time(signature.time, "(UTC%z)")
        amended = signature.amendment and tr("Amended: {reason}", reason=signature.amendment)
        line = exam_text.signature_line(signature)
        signed = [Spacer(0, 6), paragraph(f"{line} {zone}\n{amended or ''}")]
    return [
        paragraph(tr("Cervical OCT report"), 19),
        paragraph(
            "\n".join(
                [who, tr("Exam date: {day}", day=exam_text.visit_label(exam.day, exam.visit))]
            ),
            11,
        ),
        Spacer(0, 6),
        *(box(paragraph(notice, 10), _WIDTH) for notice in notices if notice),
        Spacer(0, 6),
        grid(
            [[clock_face(exam, _CLOCK_SIZE), beside]], [_CLOCK_SIZE + 16, _WIDTH - _CLOCK_SIZE - 16]
        ),
        paragraph(legend, 8, GREY),
        _heading(tr("Conclusion")),
        paragraph(exam.conclusion or "–", 10.5),
        *signed,
        _heading(tr("Volumes")),
        _volume_table(exam),
        _heading(tr("Model")),
        paragraph(_model_description(assets.model), 8.5),
    ]


def _volume_table(exam: Exam) -> Table:
    rows = [[tr("Position"), tr("Time"), tr("Verdict"), tr("Tissue types"), tr("Remarks")]]
    counted = {reading.scan for reading in exam.worst_first}
    for clock in (*CLOCKS, None):
        here = [reading for reading in exam.readings if reading.clock == clock]
        if clock and not here:
            rows.append(
                [exam_text.position_label(clock), "", exam_text.verdict_label("unscanned"), "", ""]
            )
        for reading in here:
            remarks = exam_text.volume_remarks(reading)
            if reading.scan not in counted:
                remarks += " " + tr("Another scan gives the result for this position.")
            first_cells = (
                exam_text.position_label(clock),
                exam_text.local_time(reading.taken, "%H:%M"),
                _verdict(reading),
            )
            rows.append([*first_cells, exam_text.tissue_types(reading.finding), remarks])
    cells = [
        [paragraph(cell, 8, None if n else GREY) for cell in row] for n, row in enumerate(rows)
    ]
    return grid(cells, [68, 34, 82, 72, _WIDTH - 256], ruled=True)


def _pictures_page(exam: Exam, assets: ReportAssets) -> list[Any]:
    frames, half, sixth = [], _WIDTH / 2, _WIDTH / _MATRICES_ACROSS
    for scan, jpeg in assets.key_frames.items():
        reading = exam.reading(scan)
        assert reading and reading.finding
        frame, patch = reading.finding.worst
        where = tr("Frame {frame}, patch {patch}", frame=frame, patch=patch)
        risk = tr("highest risk {risk:.0%}", risk=reading.finding.peak)
        caption = " · ".join(
            [exam_text.position_label(reading.clock), _verdict(reading), where, risk]
        )
        picture = paragraph(tr("The scan's file could not be read."))
        if jpeg:
            picture = Image(io.BytesIO(jpeg), half - 8, 158, "proportional", hAlign="LEFT")
        frames.append([picture, paragraph(caption, 8)])
    ordered = sorted(exam.worst_first, key=lambda reading: reading.clock or len(CLOCKS) + 1)
    matrices = [
        [
            paragraph(f"{exam_text.position_label(r.clock)}\n{_verdict(r)}", 8),
            heat_matrix(matrix, sixth - 10),
        ]
        for r in ordered
        if (matrix := assets.matrices.get(r.scan))
    ]
    frames_key = tr(
        "The red outline shows where the model suspects a lesion. "
        "The white box marks the most suspicious patch."
    )
    matrices_key = tr(
        "Each row is a frame, and each column is a patch. A red outline marks a cross: a group of "
        "neighbouring high-risk patches. A patch with a diagonal line could not be assessed."
    )
    key_frames = [_heading(tr("Key frames")), paragraph(frames_key, 8, GREY), _tiled(frames, 2)]
    return [
        *(key_frames if frames else []),
        _heading(tr("Heat matrices")),
        grid([[paragraph(matrices_key, 8, GREY), "", risk_scale(110)]], [_WIDTH - 135, 15, 120]),
        _tiled(matrices, _MATRICES_ACROSS),
    ]


def _tiled(items: list[Any], across: int) -> Table:
    rows = list(grouper(items or [""], across, fillvalue=""))
    return grid(rows, [_WIDTH / across] * across, padding=4)


def _verdict(reading: ExamVolume) -> str:
    return exam_text.verdict_label(reading.status) + (OVERRULED_MARK if reading.overrule else "")


def _heading(text: str) -> Any:
    return paragraph(text, 12, "#00436b", above=9)


def _synthetic_notice(exam: Exam, assets: ReportAssets) -> str:
    notices = []
    if assets.model and assets.model.synthetic:
        notices.append(tr(_SYNTHETIC_MODEL))
    if any(reading.synthetic for reading in exam.readings):
        notices.append(tr("This exam has synthetic scans."))
    return " ".join(notices)


def _model_description(model: ModelIdentity | None) -> str:
    if model is None:
        return tr("No model was used.")
    limits = [] if model.calibrated else [tr("The model's risk values are not calibrated.")]
    if model.unlearnt:
        limits.append(tr("The model cannot recognise {names}.", names=", ".join(model.unlearnt)))
    return f"{model.name} ({model.backbone}). {' '.join(limits)}\nSHA-256 {model.sha256}"
