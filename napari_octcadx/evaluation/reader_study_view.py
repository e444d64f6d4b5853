"""All that the panel shows during a reader study."""

from functools import partial
from itertools import zip_longest

from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QPushButton, QWidget

from napari_octcadx.evaluation.reader_study_controller import ReaderStudyController
from napari_octcadx.widgets.parts import button, column, row, text
from octcadx.clinic import words
from octcadx.evaluation.reader_study import TWO_WAY
from octcadx.language import tr


class ReaderView(QWidget):
    def __init__(self, reading: ReaderStudyController) -> None:
        super().__init__()
        self._reading = reading
        self.headline, self.detail = text(), text()
        self.headline.setStyleSheet("font-size: 13pt; font-weight: bold")
        self.buttons: list[QPushButton] = []
        self.back = button(
            tr("Back"), tr("See or change the last answer"), partial(reading.step, -1)
        )
        self.next = button(tr("Next"), tr("Go on with no answer"), partial(reading.step, 1))
        self.leave = button(tr("Leave"), tr("Your answers are kept"), reading.end)
        answers = QWidget()
        self._answers = column(answers)
        controls = row(self.back, self.next, self.leave)
        column(self, self.headline, self.detail, answers, controls, margin=4).addStretch()
        for number in range(9):  # they work only while this is in sight
            shortcut = QShortcut(QKeySequence(str(number + 1)), self)
            shortcut.setAutoRepeat(False)
            shortcut.activated.connect(partial(self._press, number))
        reading.changed.connect(self._draw)

    def _press(self, number: int) -> None:
        if (study := self._reading.study) and number < len(study.choices):
            self._reading.answer(study.choices[number])

    def _draw(self) -> None:
        reading, study, item = self._reading, self._reading.study, self._reading.item
        if study is None:
            return
        two_way: dict[str, str] = {x: words.name(x) for x in TWO_WAY}
        names = two_way if study.level == "volumes" else {x: x for x in study.choices}
        while len(self.buttons) < len(names):
            self.buttons.append(button("", "", partial(self._press, len(self.buttons))))
            self._answers.addWidget(self.buttons[-1])
        for number, (one, name) in enumerate(zip_longest(self.buttons, names.values()), 1):
            one.setText(f"{number}  {name}".replace("&", "&&"))
            one.setVisible(name is not None)
            one.setEnabled(reading.ready)
        total, done = len(reading.order), len(reading.answers.keys() & set(reading.order))
        lines = [tr("Answered: {done:,} of {total:,}.", done=done, total=total), reading.fault]
        lines.append(tr("Synthetic") * reading.synthetic)
        if item is not None and reading.reader is None:
            votes = ", ".join(f"{names[x]} × {n}" for x, n in sorted(study.votes(item).items()))
            lines.append(tr("The readers said: {votes}.", votes=votes))
        if item in reading.answers:
            lines.append(tr("Your answer: {answer}.", answer=names[reading.answers[item]]))
        at = tr("Item {n:,} of {total:,}", n=reading.place + 1, total=total)
        self.headline.setText(tr("That was the last") if item is None else at)
        self.detail.setText("\n".join(filter(None, lines)))
        self.back.setEnabled(reading.place > 0)
        self.next.setEnabled(item is not None)
