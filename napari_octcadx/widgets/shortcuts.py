"""The keys of each mode. They are Qt shortcuts, since a layer's keys beat napari's bindings."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QApplication,
    QLineEdit,
    QPlainTextEdit,
    QTextEdit,
    QWidget,
)

from napari_octcadx.core.jobs import ignore
from napari_octcadx.core.mode import Mode, ModeCapability
from napari_octcadx.core.scan_view import ScanViewState
from napari_octcadx.exams.exam_tab import NEXT_FINDING_KEY
from napari_octcadx.labelling import keys
from napari_octcadx.labelling.label_controller import NOT_IN_A_STUDY, refuse_label
from napari_octcadx.workspace import Workspace
from octcadx.language import tr

KeyMap = dict[str, Callable[[], object]]
_ARROWS = {"Up": (-1, 0), "Down": (1, 0), "Left": (0, -1), "Right": (0, 1)}
_TEXT_FIELDS = QLineEdit | QAbstractSpinBox | QTextEdit | QPlainTextEdit


class Shortcuts(QObject):
    """Keeps the keys of a key map active in the whole window, except in text fields."""

    def __init__(self, page: QWidget, key_map: Callable[[], KeyMap]) -> None:
        super().__init__(page)
        self._page, self._key_map = page, key_map
        self._actions: KeyMap = {}
        self._shortcuts: dict[str, QShortcut] = {}
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self.update)

    def update(self) -> None:
        """Ask for the key map again. The other keys are left to napari."""
        self._actions = self._key_map()
        for key in self._actions.keys() - self._shortcuts.keys():
            shortcut = self._shortcuts[key] = QShortcut(QKeySequence(key), self._page)
            shortcut.setAutoRepeat(key.removeprefix("Shift+") in _ARROWS)
            shortcut.activated.connect(partial(self._press, key))
        for key, shortcut in self._shortcuts.items():
            shortcut.setEnabled(key in self._actions)

    def _press(self, key: str) -> None:
        self._actions[key]()


def keys_without_study(view: ScanViewState) -> KeyMap:
    if view.loaded is None:
        return {}
    label_keys = [*keys.answer_keys(view.settings).values(), keys.CLEAR, keys.ACCEPT]
    refuse = partial(refuse_label, view.jobs.notifier, tr(NOT_IN_A_STUDY))
    return _arrow_keys(view) | dict.fromkeys(label_keys, refuse)


def keys_of(workspace: Workspace) -> KeyMap:
    view, gallery, exams = workspace.view, workspace.gallery, workspace.exams
    actions: KeyMap = {}
    if view.mode.allows(ModeCapability.LABEL_KEYS):
        if view.loaded or workspace.navigator.mode != "scan":
            actions |= keys.label_keys(view, workspace.labelling, gallery)
        # A text field keeps its letters by itself, but not Enter.
        if gallery.is_open and not isinstance(QApplication.focusWidget(), _TEXT_FIELDS):
            actions |= dict.fromkeys(("Return", "Enter"), gallery.accept)
    if view.mode.allows(ModeCapability.ARROW_KEYS) and view.loaded:
        actions |= _arrow_keys(view) | _page_keys(workspace.context.show_neighbour)
    if view.mode is Mode.EXAM:
        actions |= _page_keys(exams.step_volume)
        actions[NEXT_FINDING_KEY] = partial(exams.step_finding, 1)
        actions[f"Shift+{NEXT_FINDING_KEY}"] = partial(exams.step_finding, -1)
        actions["W"] = partial(workspace.select_tab, Mode.WORKLIST)
        actions |= dict.fromkeys("0123456789", ignore)  # or napari would change the tool
    return actions


def _arrow_keys(view: ScanViewState) -> KeyMap:
    actions: KeyMap = {}
    for key, step in _ARROWS.items():
        actions[key] = partial(view.selection.move, *step)
        actions[f"Shift+{key}"] = partial(view.selection.move, *step, extend=True)
    return actions


def _page_keys(step: Callable[[int], None]) -> KeyMap:
    return {"PgUp": partial(step, -1), "PgDown": partial(step, 1)}
