"""The selected patch: the model's class probabilities, and the buttons that label it."""

import math
from functools import partial

from qtpy.QtWidgets import QGridLayout, QLabel, QProgressBar, QPushButton, QWidget

from napari_octcadx import keys, palette
from napari_octcadx.result import Result
from napari_octcadx.session import Session
from napari_octcadx.widgets.parts import button, chooser, column, row, text


class LabelTab(QWidget):
    def __init__(self, session: Session, result: Result) -> None:
        super().__init__()
        self._session, self._result = session, result
        self.buttons: dict[str, QPushButton] = {}
        self.bars: dict[str, QProgressBar] = {}
        self.caption = text()
        self.cam = chooser("What the CAM layer shows")
        self.cam.activated.connect(lambda: result.choose_cam(self.cam.currentData()))
        self.undo = button("Undo", f"Take back your last label ({keys.UNDO})", session.undo)
        self.redo = button("Redo", f"Put it back ({keys.REDO})", session.redo)
        self._answers = QWidget()
        self._grid = QGridLayout(self._answers)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(4)
        footer = row(QLabel("CAM of"), self.cam, self.undo, self.redo, stretch=self.cam)
        column(self, self.caption, self._answers, footer, margin=4).addStretch()
        session.study_changed.connect(self._build)
        for signal in (result.changed, session.cell_changed, session.labels_changed):
            signal.connect(self._draw)
        self._build()

    def _build(self) -> None:
        session, settings = self._session, self._session.settings
        for old in self._answers.findChildren(QWidget):
            old.hide()
            old.deleteLater()
        shortcuts = keys.answer_keys(settings)
        self.buttons, self.bars = {}, {}
        for answer in settings.answers:
            words = f"{shortcuts.get(answer, '')}  {answer}".strip()
            made = button(words, "Label the selected patch", partial(session.label, answer))
            colour = palette.answer_colour(settings, answer)
            made.setStyleSheet(f"QPushButton:enabled {{ background: {colour}; color: white }}")
            self.buttons[answer] = made
        for line, name in enumerate(settings.classes):
            self.bars[name] = bar = QProgressBar()
            bar.setToolTip("The model's probability of this class")
            self._grid.addWidget(self.buttons[name], line, 0)
            self._grid.addWidget(bar, line, 1, 1, 2)
        clear = button(f"{keys.CLEAR}  no label", "Clear the label", partial(session.label, None))
        for place, other in enumerate((self.buttons["unsure"], self.buttons["unusable"], clear)):
            self._grid.addWidget(other, len(settings.classes), place)
            self._grid.setColumnStretch(place, 1)
        self.cam.clear()
        self.cam.addItem("the risk", None)
        for name in settings.classes:
            self.cam.addItem(name, name)
        self._draw()

    def _draw(self) -> None:
        session, prediction = self._session, self._result.prediction
        self._answers.setEnabled(bool(session.shown and session.shown.scan))
        self.caption.setText(self._caption())
        self._answers.setUpdatesEnabled(False)  # or each bar would repaint the window at once
        card = session.contents.active_card
        for index, (name, bar) in enumerate(self.bars.items()):
            share = prediction.probabilities[session.cell][index] if prediction else math.nan
            bar.setValue(0 if math.isnan(share) else round(100 * share))
            words = "–" if math.isnan(share) else "%p%"
            bar.setFormat("not learnt" if card and name in card.unlearnt else words)
        self._answers.setUpdatesEnabled(True)

    def _caption(self) -> str:
        session, risk = self._session, self._result.risk
        if session.shown is None:
            return "No patch is selected."
        parts = ["Frame {}, patch {}".format(*session.cell)]
        if not session.shown.grid.readable[session.cell]:
            parts.append("unreadable")
        elif risk is not None:
            parts.append(f"risk {risk[session.cell]:.0%}")
        answer = session.labels.get(session.cell)
        return " · ".join([*parts, f"labelled {answer}" if answer else "no label"])
