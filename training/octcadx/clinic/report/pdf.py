"""An exam's report: two pages of PDF."""

import io
from typing import Any

from more_itertools import grouper
from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Frame, Image, KeepInFrame, Spacer, Table

from octcadx.clinic import words
from octcadx.clinic.exam import Exam
from octcadx.clinic.report.assets import ModelIdentity, ReportAssets
from octcadx.clinic.report.drawings import clock_face, heat_matrix, risk_scale
from octcadx.clinic.report.typesetting import GREY, box, font, grid, paragraph
from octcadx.clinic.verdict_styles import MARKS, OVERRULED
from octcadx.diagnosis.patient import CLOCKS, STATUSES, VolumeReading
from octcadx.language import tr

_MARGIN, _FOOT = 42, 30
_WIDTH, _HEIGHT = A4[0] - 2 * _MARGIN, A4[1] - 2 * _MARGIN - _FOOT
_CLOCK, _MATRICES_ACROSS = 170, 6


def render(exam: Exam, exhibits: ReportAssets, remark: str = "") -> bytes:
    """`remark` is what has become of this version since it was signed."""
    pages = [_results(exam, exhibits, remark)]
    if exhibits.matrices:
        pages.append(_pictures(exam, exhibits))
    canvas = Canvas(pdf := io.BytesIO(), A4, initialFontName=font(), invariant=True)
    canvas.setTitle(tr("Cervical OCT report"))
    for number, parts in enumerate(pages, 1):
        when = words.when(exam.day, exam.visit)
        foot = f"{words.patient(exam.patient)} · {when} · {number}/{len(pages)}"
        notices = [_synthetic_notice(exam, exhibits), tr(words.NOTICE), foot]
        _place(canvas, parts, _MARGIN + _FOOT, _HEIGHT)
        _place(canvas, [paragraph("\n".join(notices), 7.5, GREY)], _MARGIN - 16, _FOOT + 10)
        canvas.showPage()
    canvas.save()
    return pdf.getvalue()


def _place(canvas: Canvas, parts: list[Any], bottom: float, height: float) -> None:
    """Scaled down if need be, so that nothing is cut off."""
    frame = Frame(_MARGIN, bottom, _WIDTH, height, 0, 0, 0, 0)
    frame.addFromList([KeepInFrame(_WIDTH, height, parts, fakeWidth=False)], canvas)


def _results(exam: Exam, exhibits: ReportAssets, remark: str) -> list[Any]:
    signature, mark = exam.signature, MARKS[exam.result]
    draft = "" if signature else tr("DRAFT: this exam is not signed.")
    notices = (draft, remark, _synthetic_notice(exam, exhibits))
    who = tr("Patient: {patient}", patient=words.patient(exam.patient))
    result = tr("Result: {result}", result=words.marked(exam.result))
    sites = [f"{rank}. {words.site(site)}" for rank, site in enumerate(exam.assessment.sites, 1)]
    beside = [
        box(paragraph(result, 15, mark.ink), _WIDTH - _CLOCK - 16, mark.fill),
        Spacer(0, 4),
        paragraph(f"{words.overruling(exam)}\n{words.gaps(exam)} {words.questions(exam)}"),
        _heading(words.sites_heading(exam)),
        paragraph("\n".join(sites) or tr("None found.")),
    ]
    overruled = tr("Overruled")
    legend = " · ".join([*map(words.marked, STATUSES), f"{OVERRULED} {overruled}"])
    signed = []
    if signature:
        zone = words.moment(signature.time, "(UTC%z)")
        amended = signature.amendment and tr("Amended: {reason}", reason=signature.amendment)
        signed = [Spacer(0, 6), paragraph(f"{words.signing(signature)} {zone}\n{amended or ''}")]
    return [
        paragraph(tr("Cervical OCT report"), 19),
        paragraph(
            "\n".join([who, tr("Exam date: {day}", day=words.when(exam.day, exam.visit))]), 11
        ),
        Spacer(0, 6),
        *(box(paragraph(notice, 10), _WIDTH) for notice in notices if notice),
        Spacer(0, 6),
        grid([[clock_face(exam, _CLOCK), beside]], [_CLOCK + 16, _WIDTH - _CLOCK - 16]),
        paragraph(legend, 8, GREY),
        _heading(tr("Conclusion")),
        paragraph(exam.conclusion or "–", 10.5),
        *signed,
        _heading(tr("Volumes")),
        _volumes(exam),
        _heading(tr("Model")),
        paragraph(_identity(exhibits.model), 8.5),
    ]


def _volumes(exam: Exam) -> Table:
    rows = [[tr("Position"), tr("Time"), tr("Verdict"), tr("Classes"), tr("Remarks")]]
    counting = {reading.scan for reading in exam.worst_first}
    for clock in (*CLOCKS, None):
        here = [reading for reading in exam.readings if reading.clock == clock]
        if clock and not here:
            rows.append([words.place(clock), "", words.marked("unscanned"), "", ""])
        for reading in here:
            replaced = "" if reading.scan in counting else tr("Another scan has this sector.")
            about = words.place(clock), words.moment(reading.taken, "%H:%M"), _verdict(reading)
            rows.append(
                [*about, words.holds(reading.finding), f"{words.remarks(reading)} {replaced}"]
            )
    cells = [
        [paragraph(cell, 8, None if n else GREY) for cell in row] for n, row in enumerate(rows)
    ]
    return grid(cells, [68, 34, 82, 72, _WIDTH - 256], ruled=True)


def _pictures(exam: Exam, exhibits: ReportAssets) -> list[Any]:
    frames, half, sixth = [], _WIDTH / 2, _WIDTH / _MATRICES_ACROSS
    for scan, jpeg in exhibits.key_frames.items():
        reading = exam.reading(scan)
        assert reading and reading.finding
        frame, patch = reading.finding.worst
        where = tr("Frame {frame}, patch {patch}", frame=frame, patch=patch)
        risk = tr("highest risk {risk:.0%}", risk=reading.finding.peak)
        caption = " · ".join([words.place(reading.clock), _verdict(reading), where, risk])
        picture = paragraph(tr("The scan's file could not be read."))
        if jpeg:
            picture = Image(io.BytesIO(jpeg), half - 8, 158, "proportional", hAlign="LEFT")
        frames.append([picture, paragraph(caption, 8)])
    ordered = sorted(exam.worst_first, key=lambda reading: reading.clock or len(CLOCKS) + 1)
    matrices = [
        [paragraph(f"{words.place(r.clock)}\n{_verdict(r)}", 8), heat_matrix(matrix, sixth - 10)]
        for r in ordered
        if (matrix := exhibits.matrices.get(r.scan))
    ]
    cam = tr("Colour (CAM): where the model sees a high-risk class. White box: the worst patch.")
    key = tr("Frames run down and patches across. Red outline: the cross. Crossed out: not read.")
    return [
        *(
            [_heading(tr("Key frames")), paragraph(cam, 8, GREY), _tiled(frames, 2)]
            if frames
            else []
        ),
        _heading(tr("Heat matrices")),
        grid([[paragraph(key, 8, GREY), risk_scale(110)]], [_WIDTH - 120, 120]),
        _tiled(matrices, _MATRICES_ACROSS),
    ]


def _tiled(items: list[Any], across: int) -> Table:
    rows = list(grouper(items or [""], across, fillvalue=""))
    return grid(rows, [_WIDTH / across] * across, padding=4)


def _verdict(reading: VolumeReading) -> str:
    return words.marked(reading.status) + OVERRULED * bool(reading.overrule)


def _heading(text: str) -> Any:
    return paragraph(text, 12, "#00436b", above=9)


def _synthetic_notice(exam: Exam, exhibits: ReportAssets) -> str:
    model = tr("The model was trained on synthetic scans: its verdicts say nothing of a patient.")
    scans = tr("This exam has synthetic scans.")
    fake_model = bool(exhibits.model and exhibits.model.synthetic)
    return f"{model * fake_model} {scans * any(r.synthetic for r in exam.readings)}".strip()


def _identity(model: ModelIdentity | None) -> str:
    if model is None:
        return tr("No model was used.")
    limits = [
        "" if model.calibrated else tr("It is not calibrated."),
        tr("It cannot recognise {names}.", names=", ".join(model.unlearnt)) * bool(model.unlearnt),
    ]
    return f"{model.name} ({model.backbone}). {' '.join(limits)}\nSHA-256 {model.sha256}"
