"""The Label tab."""

import html
import math
from datetime import datetime
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QPushButton, QWidget

from napari_octcadx.controls import palette
from napari_octcadx.controls.parts import (
    ProbabilityBar,
    button,
    column,
    combo_box,
    row,
    set_choices,
    text,
)
from napari_octcadx.core.scan_view import OverlayChoice
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.labelling import keys
from napari_octcadx.labelling.accuracy_curve import AccuracyCurve
from napari_octcadx.labelling.gallery_controller import GalleryController
from napari_octcadx.labelling.label_controller import LabelController
from napari_octcadx.labelling.label_menu import LabelMenu
from napari_octcadx.labelling.suggestion_controller import SuggestionController
from octcadx.language import tr, tr_noop
from octcadx.study.labels import LabelSource

_QUEUE_MODES = {
    tr_noop("This scan, in order"): "scan",
    tr_noop("Queue: most useful"): "queue",
    tr_noop("Queue: test patients"): "test",
    tr_noop("Queue: doubtful labels"): "doubtful",
}
_SOURCES: dict[LabelSource, str] = {
    "given": tr_noop("{answer}: given by {author}, {when}"),
    "accepted": tr_noop("{answer}: accepted by {author}, {when}"),
    "confirmed": tr_noop("{answer}: confirmed by {author}, {when}"),
}


class LabelTab(QWidget):
    """Describes the current patch, and has a button and a probability for each class."""

    def __init__(
        self,
        context: StudyContext,
        suggestions: SuggestionController,
        labelling: LabelController,
        gallery: GalleryController,
    ) -> None:
        super().__init__()
        view, navigator = context.view, labelling.navigator
        self._context, self._view, self._navigator = context, view, navigator
        self._labelling, self._gallery = labelling, gallery
        self.buttons: dict[str, QPushButton] = {}
        self.bars: dict[str, ProbabilityBar] = {}
        self.queue = combo_box(tr("Which patch is shown next, after you give a label"))
        self.queue.activated.connect(lambda: navigator.set_mode(self.queue.currentData()))
        self.gallery = button(
            f"{keys.GALLERY}  " + tr("Gallery"), tr("See many patches at once"), gallery.toggle
        )
        self.menu = LabelMenu(context)
        self.caption, self.curve = text(), AccuracyCurve(suggestions)
        self.caption.setWordWrap(False)  # or the buttons would move under the pointer
        self.cam = combo_box(tr("What the CAM layer shows"))
        overlays = {
            tr("outline"): OverlayChoice("outline"),
            tr("filled"): OverlayChoice("filled"),
            tr("plain CAM of the risk"): OverlayChoice("plain"),
        }
        for name in view.settings.classes:
            overlays[tr("plain CAM of {name}", name=name)] = OverlayChoice("plain", name)
        set_choices(self.cam, overlays)
        self.cam.activated.connect(lambda: view.set_overlay(self.cam.currentData()))
        self.undo = button(
            tr("Undo"), tr("Undo your last label ({key})", key=keys.UNDO), labelling.undo
        )
        self.redo = button(
            tr("Redo"),
            tr("Restore the label that you undid ({key})", key=keys.REDO),
            labelling.redo,
        )
        self.legend = text()
        self.legend.setStyleSheet("font-size: 8pt")
        self._answers = self._answer_grid()
        self.setStyleSheet("QPushButton, QComboBox { padding-top: 1px; padding-bottom: 1px }")
        column(
            self,
            self.caption,
            self._answers,
            row(self.queue, self.gallery, self.menu, stretch=self.queue),
            row(QLabel(tr("Overlay")), self.cam, self.undo, self.redo, stretch=self.cam),
            self.legend,
        ).setSpacing(2)
        for signal in (
            view.result_changed,
            view.selection.changed,
            view.labels_changed,
            view.suggestions_changed,
            navigator.changed,
            gallery.changed,
            gallery.toggled,
        ):
            signal.connect(self._draw)
        self._draw()

    def _answer_grid(self) -> QWidget:
        settings, answers = self._view.settings, QWidget()
        grid, key_of = QGridLayout(answers), keys.answer_keys(settings)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        for answer in settings.answers:
            self.buttons[answer] = button(
                f"{key_of.get(answer, '')}  {settings.display_name(answer)}".strip(),
                tr("Label the selection, and move on"),
                partial(keys.press_answer, self._labelling, self._gallery, answer),
            )
            colour = palette.answer_colour(settings, answer)
            style = f"QPushButton:enabled {{ background: {colour}; color: white }}"
            self.buttons[answer].setStyleSheet(style)
        for index, name in enumerate(settings.classes):
            self.bars[name] = ProbabilityBar(tr("The active model's probability of this class"))
            grid.addWidget(self.buttons[name], index, 0)
            grid.addWidget(self.bars[name], index, 1)
        grid.addWidget(self.curve, 0, 2, len(settings.classes), 1)
        clear = button(
            f"{keys.CLEAR}  " + tr("no label"),
            tr("Clear the label"),
            partial(self._labelling.label, None),
        )
        for index, other in enumerate((self.buttons["unsure"], self.buttons["unusable"], clear)):
            grid.addWidget(other, len(settings.classes), index, Qt.AlignmentFlag.AlignBottom)
            grid.setColumnStretch(index, (3, 3, 4)[index])
        return answers

    def _draw(self) -> None:
        view, result, snapshot = self._view, self._view.result, self._context.snapshot
        self._answers.setEnabled(view.scan is not None)
        modes = {tr(title): mode for title, mode in _QUEUE_MODES.items()}
        set_choices(self.queue, modes, self._navigator.mode)
        self.legend.setText(keys.legend(self._gallery))
        self.caption.setText(self._caption())
        self.caption.setToolTip(self._label_details())
        card = None if view.blind else snapshot.card_of(snapshot.active_model())
        for index, (name, bar) in enumerate(self.bars.items()):
            value = float(result.prediction.probabilities[view.cell][index]) if result else math.nan
            bar.set_value(value, tr("not learnt") if card and name in card.unlearnt else None)

    def _caption(self) -> str:
        view, navigator = self._view, self._navigator
        if navigator.waiting:
            return tr("Finding the next patch…")
        if view.loaded is None or not view.selection.cells:
            return tr("No patch is selected.")
        if len(cells := view.selection.cells) > 1:
            return tr(
                "{count} patches selected · {suggested} with a suggestion",
                count=len(cells),
                suggested=len((cells & view.suggestions.keys()) - view.labels.keys()),
            )
        parts = [tr("Frame {frame}, patch {patch}", frame=view.cell[0], patch=view.cell[1])]
        label, suggestion = view.labels.get(view.cell), view.suggestions.get(view.cell)
        answer = view.settings.display_name(label.answer) if label else ""
        offered = navigator.offered if navigator.offer_is_selected else None
        if navigator.mode == "doubtful" and label and offered:
            other = offered.suggestion or tr("another class")
            doubt = tr("labelled {answer}; is it {other}?", answer=answer, other=other)
            return f"{parts[0]} · {doubt}"
        if not view.loaded.grid.readable[view.cell]:
            parts.append(tr("unreadable"))
        elif view.result:
            parts.append(tr("risk {risk:.0%}", risk=view.result.risk[view.cell]))
        if label:
            parts.append(tr("labelled {answer}", answer=answer))
        else:
            parts.append(f"{suggestion}?" if suggestion else tr("no label"))
        return " · ".join(parts)

    def _label_details(self) -> str:
        if (label := self._view.labels.get(self._view.cell)) is None:
            return tr("A class with a question mark is the live model's suggestion.")
        when = datetime.fromisoformat(label.time).astimezone().strftime("%Y-%m-%d %H:%M")
        answer = self._view.settings.display_name(label.answer)
        details = tr(_SOURCES[label.how], answer=answer, author=label.author, when=when)
        return f"<p>{html.escape(details)}</p>"
