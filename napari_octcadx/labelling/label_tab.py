"""The patch in hand: where it came from, what the models make of it, and the labelling buttons."""

import html
import math
from datetime import datetime
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QPushButton, QWidget

from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.session import Session
from napari_octcadx.labelling.accuracy_curve import LiveCurve
from napari_octcadx.labelling.gallery_controller import GalleryController
from napari_octcadx.labelling.label_controller import LabelController
from napari_octcadx.labelling.label_menu import LabelMenu
from napari_octcadx.labelling.suggestion_controller import SuggestionController
from napari_octcadx.viewer import shortcuts
from napari_octcadx.widgets import palette
from napari_octcadx.widgets.parts import Bar, button, chooser, column, offer, row, text
from octcadx.language import tr, tr_noop
from octcadx.study.labels import LabelSource

_WAYS = {
    tr_noop("This scan, in order"): "scan",
    tr_noop("Queue: most useful"): "queue",
    tr_noop("Queue: test patients"): "test",
    tr_noop("Queue: doubtful labels"): "doubtful",
}
_HOW: dict[LabelSource, str] = {
    "given": tr_noop("{answer}: given by {author}, {when}"),
    "accepted": tr_noop("{answer}: accepted by {author}, {when}"),
    "confirmed": tr_noop("{answer}: confirmed by {author}, {when}"),
}


class LabelTab(QWidget):
    def __init__(
        self,
        session: Session,
        result: PredictionController,
        guidance: SuggestionController,
        labelling: LabelController,
        gallery: GalleryController,
    ) -> None:
        super().__init__()
        self._session, self._result, self._guidance = session, result, guidance
        self._labelling, self._route, self._gallery = labelling, labelling.route, gallery
        self.buttons: dict[str, QPushButton] = {}
        self.bars: dict[str, Bar] = {}
        self.way = chooser(tr("Which patch comes after a label"))
        self.way.activated.connect(lambda: self._route.take(self.way.currentData()))
        self.gallery = button(
            f"{shortcuts.GALLERY}  " + tr("Gallery"), tr("Many patches at once"), gallery.toggle
        )
        self.menu = LabelMenu(session)
        self.caption, self.curve = text(), LiveCurve(guidance)
        self.caption.setWordWrap(False)  # or the buttons would move under her hand
        self.cam = chooser(tr("What the CAM layer shows"))
        self.cam.activated.connect(lambda: result.choose_cam(self.cam.currentData()))
        self.undo = button(
            tr("Undo"), tr("Take back your last label ({key})", key=shortcuts.UNDO), labelling.undo
        )
        self.redo = button(
            tr("Redo"), tr("Put it back ({key})", key=shortcuts.REDO), labelling.redo
        )
        self.legend = text()
        self.legend.setStyleSheet("font-size: 8pt")
        self._answers = QWidget()
        self._grid = QGridLayout(self._answers)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        self.setStyleSheet("QPushButton, QComboBox { padding-top: 1px; padding-bottom: 1px }")
        column(
            self,
            self.caption,
            self._answers,
            row(self.way, self.gallery, self.menu, stretch=self.way),
            row(QLabel(tr("CAM of")), self.cam, self.undo, self.redo, stretch=self.cam),
            self.legend,
        ).setSpacing(2)
        session.study_changed.connect(self._build)
        for signal in (result.changed, session.selection.changed, session.labels_changed):
            signal.connect(self._draw)
        for signal in (
            guidance.advised,
            self._route.changed,
            gallery.changed,
            gallery.opened_changed,
        ):
            signal.connect(self._draw)
        self._build()

    def _build(self) -> None:
        settings, label, press = self._session.settings, self._labelling.label, self._gallery.press
        while (item := self._grid.takeAt(0)) and (old := item.widget()):
            if old is not self.curve:
                old.hide()
                old.deleteLater()
        keys = shortcuts.answer_keys(settings)
        self.buttons, self.bars = {}, {}
        for answer in settings.answers:
            words = f"{keys.get(answer, '')}  {settings.wording(answer)}".strip()
            made = button(words, tr("Label the selection, and move on"), partial(press, answer))
            colour = palette.answer_colour(settings, answer)
            made.setStyleSheet(f"QPushButton:enabled {{ background: {colour}; color: white }}")
            self.buttons[answer] = made
        for line, name in enumerate(settings.classes):
            self.bars[name] = Bar(tr("The active model's probability of this class"))
            self._grid.addWidget(self.buttons[name], line, 0)
            self._grid.addWidget(self.bars[name], line, 1)
        self._grid.addWidget(self.curve, 0, 2, len(settings.classes), 1)
        clear = button(
            f"{shortcuts.CLEAR}  " + tr("no label"), tr("Clear the label"), partial(label, None)
        )
        for place, other in enumerate((self.buttons["unsure"], self.buttons["unusable"], clear)):
            self._grid.addWidget(other, len(settings.classes), place, Qt.AlignmentFlag.AlignBottom)
            self._grid.setColumnStretch(place, (3, 3, 4)[place])
        offer(self.cam, {tr("the risk"): None} | {name: name for name in settings.classes})
        self.cam.setCurrentIndex(0)
        self._draw()

    def _draw(self) -> None:
        session, prediction = self._session, self._result.prediction
        self._answers.setEnabled(session.scan_id is not None)
        offer(self.way, {tr(words): way for words, way in _WAYS.items()}, self._route.way)
        self.legend.setText(
            shortcuts.gallery_legend() if self._gallery.takes_keys else shortcuts.legend()
        )
        self.caption.setText(self._caption())
        self.caption.setToolTip(self._provenance())
        card = None if session.blind else session.contents.active_card
        for index, (name, bar) in enumerate(self.bars.items()):
            share = float(prediction.probabilities[session.cell][index]) if prediction else math.nan
            bar.show_share(share, tr("not learnt") if card and name in card.unlearnt else None)

    def _caption(self) -> str:
        session, risk, offered = self._session, self._result.risk, self._route.offered
        if self._route.waiting:
            return tr("Finding the next patch…")
        if session.shown is None or not session.selection.cells:
            return tr("No patch is selected.")
        if len(cells := session.selection.cells) > 1:
            suggested = (cells & self._guidance.suggestions.keys()) - session.labels.keys()
            return tr(
                "{count} patches selected · {suggested} with a suggestion",
                count=len(cells),
                suggested=len(suggested),
            )
        parts = [tr("Frame {frame}, patch {patch}", frame=session.cell[0], patch=session.cell[1])]
        label, suggestion = session.labels.get(session.cell), self._guidance.suggestions
        answer = session.settings.wording(label.answer) if label else ""
        if self._route.way == "doubtful" and label and offered and self._route.at_offer:
            other = offered.suggestion or tr("what")
            doubt = tr("labelled {answer}, but {other}?", answer=answer, other=other)
            return f"{parts[0]} · {doubt}"
        if not session.shown.grid.readable[session.cell]:
            parts.append(tr("unreadable"))
        elif risk is not None:
            parts.append(tr("risk {risk:.0%}", risk=risk[session.cell]))
        if label:
            parts.append(tr("labelled {answer}", answer=answer))
        else:
            parts.append(f"{name}?" if (name := suggestion.get(session.cell)) else tr("no label"))
        return " · ".join(parts)

    def _provenance(self) -> str:
        if (label := self._session.labels.get(self._session.cell)) is None:
            return tr("A class with a question mark is the live model's suggestion.")
        when = datetime.fromisoformat(label.time).astimezone().strftime("%Y-%m-%d %H:%M")
        answer = self._session.settings.wording(label.answer)
        words = tr(_HOW[label.how], answer=answer, author=label.author, when=when)
        return f"<p>{html.escape(words)}</p>"
