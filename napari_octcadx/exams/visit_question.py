"""Asks which scans make one visit, where the files leave that unclear."""

from functools import partial

from qtpy.QtWidgets import QFrame

from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.widgets import palette
from napari_octcadx.widgets.parts import button, column, row, text
from octcadx.clinic import words
from octcadx.language import tr


class VisitQuestion(QFrame):
    def __init__(self, visit: ExamController) -> None:
        super().__init__()
        self._visit, self.words = visit, text()
        self.same = button(
            tr("Same visit"), tr("Read all these scans as one exam"), partial(visit.answer, True)
        )
        self.separate = button(
            tr("Separate visits"), tr("Read them as two exams"), partial(visit.answer, False)
        )
        self.look = button(tr("Show"), tr("Open the other exam"), self._open_other)
        column(self, self.words, row(self.same, self.separate, self.look), margin=4)
        self.setStyleSheet(f"QFrame {{ {palette.style_of('review')}; font-size: 8.5pt }}")
        visit.changed.connect(self._draw)
        self.hide()

    def _draw(self) -> None:
        asked = self._visit.record.draft.questions if self._visit.record else ()
        if asked:
            self.words.setText(words.question(asked[0]))
            self.look.setVisible(asked[0].other is not None)
        self.setVisible(bool(asked))

    def _open_other(self) -> None:
        asked = self._visit.record.draft.questions if self._visit.record else ()
        if asked and asked[0].other:
            self._visit.open(asked[0].other)
