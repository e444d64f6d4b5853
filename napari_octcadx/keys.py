"""The keys. They are Qt shortcuts, since a layer's own keys would beat napari's bindings."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QWidget

from napari_octcadx.session import Session
from octcadx.study.settings import Settings

CLEAR, UNDO, REDO = "0", "Ctrl+Z", "Ctrl+Shift+Z"
_MOVES = {"Up": (-1, 0), "Down": (1, 0), "Left": (0, -1), "Right": (0, 1)}


def answer_keys(settings: Settings) -> dict[str, str]:
    """Classes past the ninth have a button but no key."""
    return dict(zip(settings.classes, "123456789", strict=False)) | {"unsure": "U", "unusable": "N"}


def bind_keys(panel: QWidget, session: Session) -> None:
    """The keys work anywhere in the window but a text field, while the panel shows a scan."""
    shortcuts: list[QShortcut] = []

    def bind(key: str, action: Callable[[], None], repeat: bool = False) -> None:
        shortcut = QShortcut(QKeySequence(key), panel)
        shortcut.setContext(Qt.ShortcutContext.WindowShortcut)
        shortcut.setAutoRepeat(repeat)
        shortcut.activated.connect(action)
        shortcuts.append(shortcut)

    def rebind() -> None:
        while shortcuts:
            shortcuts[-1].setEnabled(False)
            shortcuts.pop().deleteLater()
        if session.shown is None:
            return
        if not session.painting:
            for answer, key in answer_keys(session.settings).items():
                bind(key, partial(session.label, answer))
            bind(CLEAR, partial(session.label, None))
            bind(UNDO, session.undo)
            bind(REDO, session.redo)
        for key, step in _MOVES.items():
            bind(key, partial(session.move, *step), repeat=True)
        bind("PgUp", partial(session.show_neighbour, -1))
        bind("PgDown", partial(session.show_neighbour, 1))

    session.shown_changed.connect(rebind)
    session.painting_changed.connect(rebind)
