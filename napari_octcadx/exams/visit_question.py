"""The question of whether two sets of scans come from the same visit."""

from functools import partial

from qtpy.QtWidgets import QFrame

from napari_octcadx.controls import palette
from napari_octcadx.controls.parts import button, column, row, text
from napari_octcadx.exams.exam_controller import ExamController
from octcadx.clinic import exam_text
from octcadx.language import tr


class VisitQuestionBox(QFrame):
    """Asks the exam's first open question, where the files leave the visit unclear."""

    def __init__(self, exams: ExamController) -> None:
        super().__init__()
        self._exams, self.message = exams, text()
        self.same = button(
            tr("Same visit"),
            tr("Read all these scans as one exam"),
            partial(exams.answer_visit_question, True),
        )
        self.separate = button(
            tr("Separate visits"),
            tr("Read these scans as two exams"),
            partial(exams.answer_visit_question, False),
        )
        self.open = button(tr("Show"), tr("Open the other exam"), self._open_other)
        column(self, self.message, row(self.same, self.separate, self.open), margin=4)
        self.setStyleSheet(f"QFrame {{ {palette.style_of('review')}; font-size: 8.5pt }}")
        exams.changed.connect(self._draw)
        self.hide()

    def _draw(self) -> None:
        questions = self._exams.record.draft.questions if self._exams.record else ()
        if questions:
            self.message.setText(exam_text.visit_question(questions[0]))
            self.open.setVisible(questions[0].other is not None)
        self.setVisible(bool(questions))

    def _open_other(self) -> None:
        questions = self._exams.record.draft.questions if self._exams.record else ()
        if questions and questions[0].other:
            self._exams.open(questions[0].other)
