"""The summary of the current exam."""

from qtpy.QtWidgets import QWidget

from napari_octcadx.controls import palette
from napari_octcadx.controls.parts import column, row, text
from napari_octcadx.exams.clock_face import ClockFace
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.visit_question import VisitQuestionBox
from octcadx.clinic import exam_text
from octcadx.clinic.verdict_styles import OVERRULED_MARK
from octcadx.language import tr


class ExamSummary(QWidget):
    """Shows the patient's result, the clock face, the biopsy sites and what the exam lacks."""

    def __init__(self, exams: ExamController) -> None:
        super().__init__()
        self._exams = exams
        self.clock = ClockFace(exams)
        self.result, self.detail, self.signature = text(), text(), text()
        self.question = VisitQuestionBox(exams)
        beside = QWidget()
        column(beside, self.result, self.detail).addStretch()
        column(self, row(self.clock, beside, stretch=beside), self.question, self.signature)
        for small in (self.detail, self.signature):
            small.setStyleSheet("font-size: 8.5pt")
        exams.changed.connect(self._draw)
        self.hide()

    def _draw(self) -> None:
        record = self._exams.record
        self.setVisible(record is not None)
        if record is None:
            return
        exam = record.in_hand
        self.result.setText(
            exam_text.verdict_label(exam.result) + (OVERRULED_MARK if exam.overrule else "")
        )
        style = f"{palette.style_of(exam.result)}; font-size: 12pt; font-weight: bold; padding: 3px"
        if style != self.result.styleSheet():
            self.result.setStyleSheet(style)
        lines = [
            exam_text.patient_label(exam.patient),
            f"{exam_text.visit_label(exam.day, record.draft.visit)} · "
            f"{exam_text.status_name(record.state)}",
        ]
        if sites := exam.assessment.sites:
            lines.append(exam_text.biopsy_sites_heading(exam))
            lines += [
                f"{rank}. {exam_text.biopsy_site_label(site)}" for rank, site in enumerate(sites, 1)
            ]
        lines += [exam_text.incomplete_reason(exam), exam_text.overrule_note(exam)]
        if record.biopsies:
            lines.append(
                tr("Pathology: {results}", results=exam_text.pathology_summary(record.biopsies))
            )
        self.detail.setText("\n".join(filter(None, lines)))
        moved = tr("This scan now belongs to another exam.") if self._exams.scan_has_moved else ""
        self.signature.setText(f"{moved} {exam_text.signature_status(record)}".strip())
        self.signature.setVisible(record.signed is not None)
        alarm = record.frozen and record.changed_since_signing
        style = f"font-size: 8.5pt; {palette.style_of('review') if alarm else ''}"
        if style != self.signature.styleSheet():
            self.signature.setStyleSheet(style)
