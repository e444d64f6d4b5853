"""Storing labels, a gesture at a time, and taking them back. A label is drawn once it is stored."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from qtpy.QtCore import QObject

from napari_octcadx.guidance import Guidance
from napari_octcadx.loading import Cell
from napari_octcadx.route import Route
from napari_octcadx.session import Session
from octcadx.imaging.grid import Window
from octcadx.labelling.patch import Patch
from octcadx.study.labels import Answer, How


class Labelling(QObject):
    def __init__(self, session: Session, guidance: Guidance) -> None:
        super().__init__(session)
        self._session, self._guidance = session, guidance
        self.route = Route(session, guidance)
        self._unread: set[Cell] = set()
        """Cells of the scan on show whose new labels the session has yet to read."""
        session.shown_changed.connect(self._unread.clear)

    def label(self, answer: str | None) -> None:
        """Label the selection and move on; or with None, clear it and stay."""
        session, cells = self._session, sorted(self._session.selection)
        if session.shown and len(cells) > 1 and answer in session.settings.classes:
            # A class that sweeps over a block must not land on glare or lost contact.
            cells = [cell for cell in cells if session.shown.grid.readable[cell]]
            if not cells:
                session.told.emit("That label was not stored: the whole block is unreadable.")
                return
        looked_again = self.route.way == "doubtful" and answer and len(cells) == 1
        self._label(dict.fromkeys(cells, answer), "confirmed" if looked_again else "given")

    def accept(self) -> None:
        """Make labels of the selection's suggestions."""
        session, suggestions = self._session, self._guidance.suggestions
        cells = sorted((session.selection & suggestions.keys()) - session.labels.keys())
        if cells:
            self._label({cell: suggestions[cell] for cell in cells}, "accepted")

    def select_rest(self) -> None:
        self._session.select_unlabelled(self._unread)

    def store(self, answers: Sequence[Answer], how: How, then: Callable[[], object]) -> None:
        session = self._session

        def stored(_: int) -> None:
            session.labelled.emit()
            then()

        def fail(message: str) -> None:
            session.told.emit(f"That label was not stored. {message}")
            then()

        if session.study:
            session.edits.run(partial(session.study.labels.give_many, answers, how), stored, fail)
            session.reload_labels()

    def undo(self) -> None:
        if study := self._session.study:
            self._step_history(study.labels.undo, "undo")

    def redo(self) -> None:
        if study := self._session.study:
            self._step_history(study.labels.redo, "redo")

    def _label(self, answers: Mapping[Cell, str | None], how: How) -> None:
        session, shown = self._session, self._session.shown
        if not (shown and shown.scan):
            session.told.emit("That label was not stored: add the scan to a study first.")
            return
        if session.opening or self.route.waiting:  # she may mean the patch that is on its way
            session.told.emit("That label was not stored: another scan was being opened.")
            return
        given = [Answer(shown.scan.id, shown.grid.window(*cell), a) for cell, a in answers.items()]
        self.store(given, how, lambda: None)
        self._unread.update(answers)
        session.edits.run(lambda: None, lambda _: self._unread.difference_update(answers))
        if None not in answers.values():
            self.route.move_on(answers.keys())

    def _step_history(self, step: Callable[[], tuple[int, Window] | None], verb: str) -> None:
        session, study = self._session, self._session.study

        def go_there(place: tuple[int, Window] | None) -> None:
            if place is None:
                session.told.emit(f"There is nothing to {verb}.")
            elif session.study is study:
                scan, window = place
                self.route.go_back(Patch((scan, *session.settings.cell_of(window)), window))
                session.reload_labels()
                session.labelled.emit()

        session.edits.run(step, go_there)
