"""The keys. They are Qt shortcuts, since a layer's own keys would beat napari's bindings."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QLineEdit,
    QPlainTextEdit,
    QTextEdit,
    QWidget,
)

from napari_octcadx.core.session import Session
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.labelling.gallery_controller import GalleryController
from napari_octcadx.labelling.label_controller import LabelController
from octcadx.language import tr
from octcadx.study.settings import Settings

CLEAR, UNDO, REDO = "0", "Ctrl+Z", "Ctrl+Shift+Z"
ACCEPT, FRAME, REST, QUEUE, GALLERY = "A", "F", "R", "Q", "G"
FINDING, WORKLIST = "J", "W"
_MOVES = {"Up": (-1, 0), "Down": (1, 0), "Left": (0, -1), "Right": (0, 1)}


def legend() -> str:
    return tr(
        "Arrows: move · Drag or Shift: block · {frame}: frame · {rest}: all the rest\n"
        "{accept}: accept suggestions · {queue}: next in queue · PgUp, PgDn: scans",
        frame=FRAME,
        rest=REST,
        accept=ACCEPT,
        queue=QUEUE,
    )


def gallery_legend() -> str:
    return tr(
        "Click a thumbnail: deselect it · Right-click: open it\n"
        "Class keys: choose the page's class · Enter: label it · {key}: close",
        key=GALLERY,
    )


def answer_keys(settings: Settings) -> dict[str, str]:
    """Classes past the ninth have a button but no key."""
    return dict(zip(settings.classes, "123456789", strict=False)) | {"unsure": "U", "unusable": "N"}


class Shortcuts(QObject):
    """They work anywhere in the window but a text field, while the panel shows a scan.

    Over the worklist or an exam nothing labels: a digit there might be meant as a clock position.
    """

    worklist_wanted = Signal()

    def __init__(
        self,
        panel: QWidget,
        session: Session,
        labelling: LabelController,
        gallery: GalleryController,
        visit: ExamController,
    ) -> None:
        super().__init__(panel)
        self._panel, self._session, self._visit = panel, session, visit
        self._labelling, self._gallery = labelling, gallery
        self._shortcuts: list[QShortcut] = []
        self._state: object = None
        self._resting = False
        for signal in (
            session.shown_changed,
            session.painting_changed,
            session.clinical_changed,
            gallery.opened_changed,
            labelling.route.changed,
        ):
            signal.connect(self._rebind)
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._rebind)

    def rest(self, resting: bool) -> None:
        """Leave the arrows and Enter to a list."""
        self._resting = resting
        self._rebind()

    def _rebind(self) -> None:
        session, focus, resting = self._session, QApplication.focusWidget(), self._resting
        # A text field keeps its letters by itself, but not Enter.
        typing = isinstance(focus, QLineEdit | QAbstractSpinBox | QTextEdit | QPlainTextEdit)
        shown, clinical = session.shown is not None and not resting, session.clinical
        enter = self._gallery.opened and not (typing or clinical or resting)
        labels = shown or self._labelling.route.way != "scan"
        labels &= not (session.painting or clinical or resting)
        if self._state == (state := (shown, labels, enter, clinical, session.settings)):
            return
        self._state = state
        while self._shortcuts:
            self._shortcuts[-1].setEnabled(False)
            self._shortcuts.pop().deleteLater()
        if enter:
            self._bind(dict.fromkeys(("Return", "Enter"), self._gallery.accept))
        if labels:
            self._bind_labelling()
        if shown:
            for key, step in _MOVES.items():
                move = partial(session.selection.move, *step)
                self._bind({key: move, f"Shift+{key}": partial(move, extend=True)}, repeat=True)
        if shown or clinical:
            turn = self._visit.step_volume if clinical else session.show_neighbour
            self._bind({"PgUp": partial(turn, -1), "PgDown": partial(turn, 1)})
        if clinical:
            find = self._visit.step_finding
            self._bind({FINDING: partial(find, 1), f"Shift+{FINDING}": partial(find, -1)})
            self._bind({WORKLIST: self.worklist_wanted.emit})
            # Or napari would take them as a change of tool.
            self._bind(dict.fromkeys("0123456789", lambda: None))

    def _bind_labelling(self) -> None:
        session, labelling = self._session, self._labelling
        answers = {key: answer for answer, key in answer_keys(session.settings).items()}
        self._bind({key: partial(self._gallery.press, name) for key, name in answers.items()})
        self._bind({CLEAR: partial(labelling.label, None), ACCEPT: labelling.accept})
        self._bind({UNDO: labelling.undo, REDO: labelling.redo})
        self._bind({FRAME: session.selection.select_frame, REST: labelling.select_rest})
        self._bind({QUEUE: labelling.route.skip, GALLERY: self._gallery.toggle})

    def _bind(self, actions: dict[str, Callable[[], None]], repeat: bool = False) -> None:
        for key, action in actions.items():
            shortcut = QShortcut(QKeySequence(key), self._panel)
            shortcut.setContext(Qt.ShortcutContext.WindowShortcut)
            shortcut.setAutoRepeat(repeat)
            shortcut.activated.connect(action)
            self._shortcuts.append(shortcut)
