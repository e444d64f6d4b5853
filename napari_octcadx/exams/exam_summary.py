"""The patient's result: the clock face, her biopsy sites, and what the exam lacks."""

from qtpy.QtWidgets import QWidget

from napari_octcadx.exams.clock_face import ClockFace
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.visit_question import VisitQuestion
from napari_octcadx.widgets import palette
from napari_octcadx.widgets.parts import column, row, text
from octcadx.clinic import words
from octcadx.clinic.verdict_styles import OVERRULED
from octcadx.language import tr


class ExamSummary(QWidget):
    def __init__(self, visit: ExamController) -> None:
        super().__init__()
        self._visit = visit
        self.clock = ClockFace(visit)
        self.result, self.detail, self.standing = text(), text(), text()
        self.question = VisitQuestion(visit)
        beside = QWidget()
        column(beside, self.result, self.detail).addStretch()
        column(self, row(self.clock, beside, stretch=beside), self.question, self.standing)
        for small in (self.detail, self.standing):
            small.setStyleSheet("font-size: 8.5pt")
        visit.changed.connect(self._draw)

    def _draw(self) -> None:
        if (record := self._visit.record) is None:
            return
        exam = record.in_hand
        self.result.setText(words.marked(exam.result) + OVERRULED * bool(exam.overrule))
        style = f"{palette.style_of(exam.result)}; font-size: 12pt; font-weight: bold; padding: 3px"
        if style != self.result.styleSheet():
            self.result.setStyleSheet(style)
        lines = [
            words.patient(exam.patient),
            f"{words.when(exam.day, record.draft.visit)} · {words.name(record.state)}",
        ]
        if sites := exam.assessment.sites:
            lines.append(words.sites_heading(exam))
            lines += [f"{rank}. {words.site(site)}" for rank, site in enumerate(sites, 1)]
        lines += [words.gaps(exam), words.overruling(exam)]
        if record.biopsies:
            lines.append(tr("Pathology: {results}", results=words.pathology(record.biopsies)))
        self.detail.setText("\n".join(filter(None, lines)))
        moved = tr("The scan on show is now another exam's.") * self._visit.scan_has_moved
        self.standing.setText(f"{moved} {words.standing(record)}".strip())
        self.standing.setVisible(record.signed is not None)
        alarm = record.frozen and record.changed_since_signing
        style = f"font-size: 8.5pt; {palette.style_of('review') * alarm}"
        if style != self.standing.styleSheet():
            self.standing.setStyleSheet(style)
