"""The panel and the image during a reader study."""

from functools import partial
from itertools import zip_longest
from typing import Any

from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QPushButton, QWidget

from napari_octcadx.controls.parts import button, column, row, text
from napari_octcadx.evaluation.reader_study_controller import ReaderStudyController
from octcadx.clinic import exam_text
from octcadx.evaluation.reader_study import BINARY_VERDICTS
from octcadx.language import tr


class ReaderStudyView(QWidget):
    """Takes the place of the whole panel, so that the reader sees no name and no result."""

    def __init__(self, viewer: Any, controller: ReaderStudyController) -> None:
        super().__init__()
        self._viewer, self._controller = viewer, controller
        self._layer: Any = None
        self.headline, self.detail = text(), text()
        self.headline.setStyleSheet("font-size: 13pt; font-weight: bold")
        self.buttons: list[QPushButton] = []
        self.back = button(
            tr("Back"), tr("See or change the previous answer"), partial(controller.step, -1)
        )
        self.next = button(
            tr("Next"), tr("Skip this item without answering"), partial(controller.step, 1)
        )
        self.leave = button(
            tr("Leave"), tr("Leave the reader study. Your answers are saved"), controller.end
        )
        answers = QWidget()
        self._answers = column(answers)
        controls = row(self.back, self.next, self.leave)
        column(self, self.headline, self.detail, answers, controls, margin=4).addStretch()
        for number in range(9):  # shortcuts work only while their widget is visible
            shortcut = QShortcut(QKeySequence(str(number + 1)), self)
            shortcut.setAutoRepeat(False)
            shortcut.activated.connect(partial(self._press, number))
        controller.changed.connect(self._draw)
        controller.pixels_changed.connect(self._draw_image)

    def _press(self, number: int) -> None:
        if (study := self._controller.study) and number < len(study.choices):
            self._controller.answer(study.choices[number])

    def _draw_image(self) -> None:
        pixels, layers = self._controller.pixels, self._viewer.layers
        if self._layer in layers and (pixels is None or self._layer.data.shape != pixels.shape):
            layers.remove(self._layer)
        if pixels is None:
            return
        if self._layer in layers:
            self._layer.data = pixels
        else:
            self._layer = self._viewer.add_image(pixels, name="OCT", rgb=False)
            self._layer.help = ""  # napari's hint would say that 2 transforms the image
        low, high = float(pixels.min()), float(pixels.max())
        self._layer.contrast_limits = low, high if high > low else low + 1
        self._viewer.dims.set_current_step(0, 0)

    def _draw(self) -> None:
        controller, study, item = self._controller, self._controller.study, self._controller.item
        if study is None:
            return
        two_way: dict[str, str] = {x: exam_text.status_name(x) for x in BINARY_VERDICTS}
        names = two_way if study.level == "volumes" else {x: x for x in study.choices}
        while len(self.buttons) < len(names):
            self.buttons.append(button("", "", partial(self._press, len(self.buttons))))
            self._answers.addWidget(self.buttons[-1])
        for number, (choice, name) in enumerate(zip_longest(self.buttons, names.values()), 1):
            choice.setText(f"{number}  {name}".replace("&", "&&"))
            choice.setVisible(name is not None)
            choice.setEnabled(controller.ready)
        total, done = len(controller.order), len(controller.answers.keys() & set(controller.order))
        lines = [tr("Answered: {done:,} of {total:,}.", done=done, total=total), controller.error]
        lines.append(tr("Synthetic") if controller.synthetic else None)
        if item is not None and controller.reader is None:
            votes = ", ".join(f"{names[x]} × {n}" for x, n in sorted(study.votes(item).items()))
            lines.append(tr("The readers said: {votes}.", votes=votes))
        if item in controller.answers:
            lines.append(tr("Your answer: {answer}.", answer=names[controller.answers[item]]))
        position = tr("Item {n:,} of {total:,}", n=controller.index + 1, total=total)
        self.headline.setText(tr("There are no more items") if item is None else position)
        self.detail.setText("\n".join(filter(None, lines)))
        self.back.setEnabled(controller.index > 0)
        self.next.setEnabled(item is not None)
