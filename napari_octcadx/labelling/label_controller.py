"""Storing labels, a gesture at a time, and taking them back. A label is drawn once it is stored."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QApplication

from napari_octcadx.core.loading import GridCell
from napari_octcadx.core.session import Session
from napari_octcadx.labelling.patch_navigator import PatchNavigator
from napari_octcadx.labelling.suggestion_controller import SuggestionController
from octcadx.imaging.grid import PatchWindow
from octcadx.labelling.patch import CandidatePatch
from octcadx.language import tr, tr_noop
from octcadx.study.labels import LabelChange, LabelSource

_Changes = list[tuple[int, PatchWindow]]


class LabelController(QObject):
    def __init__(self, session: Session, guidance: SuggestionController) -> None:
        super().__init__(session)
        self._session, self._guidance = session, guidance
        self.route = PatchNavigator(session, guidance)
        self._unread: dict[GridCell, str | None] = {}
        """Her answers in the scan on show that the session has yet to read back."""
        self._stepping = 0
        session.shown_changed.connect(self._unread.clear)

    def label(self, answer: str | None) -> None:
        """Label the selection and move on; or with None, clear it and stay."""
        cells = sorted(self._session.selection.cells)
        if self._refused():
            return
        if len(cells) > 1 and answer in self._session.settings.classes:
            cells = self._swept(cells, answer or "")
        looked_again = self.route.way == "doubtful" and answer and self.route.at_offer
        self._label(dict.fromkeys(cells, answer), "confirmed" if looked_again else "given")

    def accept(self) -> None:
        """Make labels of the selection's suggestions."""
        if not self._refused():
            suggestions = self._guidance.suggestions
            cells = (self._session.selection.cells & suggestions.keys()) - self._answers().keys()
            self._label({cell: suggestions[cell] for cell in sorted(cells)}, "accepted")

    def select_rest(self) -> None:
        shown, answers = self._session.shown, self._answers()
        self._session.selection.choose(
            c for c in (shown.cells if shown else ()) if c not in answers
        )

    def store(
        self, answers: Sequence[LabelChange], how: LabelSource, then: Callable[[], object]
    ) -> None:
        session = self._session

        def stored(_: int) -> None:
            session.labelled.emit()
            then()

        def fail(message: str) -> None:
            self._refuse(message)
            then()

        if session.study:
            session.edits.run(partial(session.study.labels.give_many, answers, how), stored, fail)
            session.reload_labels()
            cell_of = session.settings.cell_of
            self.route.answered([(scan, *cell_of(window)) for scan, window, a in answers if a])

    def undo(self) -> None:
        if study := self._session.study:
            self._step_history(
                study.labels.undo,
                tr_noop("There is nothing to undo."),
                tr_noop("Undone: {labels:,} labels in {scans:,} scans."),
            )

    def redo(self) -> None:
        if study := self._session.study:
            self._step_history(
                study.labels.redo,
                tr_noop("There is nothing to redo."),
                tr_noop("Redone: {labels:,} labels in {scans:,} scans."),
            )

    def _answers(self) -> dict[GridCell, str]:
        stored = {cell: label.answer for cell, label in self._session.labels.items()}
        return {cell: answer for cell, answer in (stored | self._unread).items() if answer}

    def _swept(self, block: list[GridCell], answer: str) -> list[GridCell]:
        """A class passes over unreadable patches, and a low-risk one over a lesion inside it."""
        session, answers = self._session, self._answers()
        risky = session.settings.is_high_risk
        cells = [cell for cell in block if session.shown and session.shown.grid.readable[cell]]
        others = [cell for cell in cells if not risky(answers.get(cell, ""))]
        if not cells:
            self._refuse(tr("The whole block is unreadable."))
        elif not risky(answer) and 0 < len(others) < len(cells):
            kept = len(cells) - len(others)
            session.told.emit(
                tr("High-risk labels kept: {kept}. Select them alone to change them.", kept=kept)
            )
            return others
        return cells

    def _refused(self) -> bool:
        session = self._session
        if session.opening or self.route.waiting or self._stepping:  # she may mean either
            self._refuse(tr("Another patch was on its way."))
        elif session.shown and session.scan_id is None:
            self._refuse(tr("Add the scan to a study first."))
        elif not (session.shown and session.selection.cells):
            self._refuse(tr("No patch is selected."))
        else:
            return False
        return True

    def _refuse(self, reason: str) -> None:
        QApplication.beep()  # her eyes are on the image
        self._session.told.emit(tr("That label was not stored. {reason}", reason=reason))

    def _label(self, answers: Mapping[GridCell, str | None], how: LabelSource) -> None:
        session, shown = self._session, self._session.shown
        if not (answers and shown and shown.scan):
            return
        given = [
            LabelChange(shown.scan.id, shown.grid.window(*cell), a) for cell, a in answers.items()
        ]
        self.store(given, how, lambda: None)
        self._unread.update(answers)
        session.edits.run(lambda: None, lambda _: self._forget(answers))
        if None not in answers.values():
            self.route.move_on()

    def _forget(self, answers: Mapping[GridCell, str | None]) -> None:
        for cell, answer in answers.items():
            if self._unread.get(cell, "") == answer:
                del self._unread[cell]

    def _step_history(self, step: Callable[[], _Changes], nothing: str, done: str) -> None:
        session, study = self._session, self._session.study

        def go_there(changes: _Changes) -> None:
            self._stepping -= 1
            if not changes:
                session.told.emit(tr(nothing))
            elif session.study is study:
                (scan, window), scans = changes[0], len({scan for scan, _ in changes})
                if scans > 1:  # she sees only one of them
                    session.told.emit(tr(done, labels=len(changes), scans=scans))
                self.route.go_back(
                    CandidatePatch((scan, *session.settings.cell_of(window)), window)
                )
                session.reload_labels()
                session.labelled.emit()

        def fail(message: str) -> None:
            self._stepping -= 1
            session.told.emit(message)

        self._stepping += 1
        session.edits.run(step, go_there, fail)
