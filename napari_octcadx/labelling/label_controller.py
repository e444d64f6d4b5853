"""Storing, undoing and redoing labels."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

from qtpy.QtWidgets import QApplication

from napari_octcadx.core.jobs import ignore
from napari_octcadx.core.loading import GridCell, load_labels
from napari_octcadx.core.notifier import Notifier
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.labelling.patch_navigator import PatchNavigator
from octcadx.imaging.grid import PatchWindow
from octcadx.labelling.patch import CandidatePatch
from octcadx.language import tr, tr_noop
from octcadx.study.labels import Label, LabelChange, LabelSource

NOT_IN_A_STUDY = tr_noop("Add the scan to a study first.")
_NOT_STORED = tr_noop("That label was not stored. {reason}")
_Patches = list[tuple[int, PatchWindow]]


def refuse_label(notifier: Notifier, reason: str) -> None:
    QApplication.beep()  # the user is looking at the image
    notifier.tell(tr(_NOT_STORED, reason=reason))


class LabelController:
    """Turns each gesture into one write. A label is drawn only once it has been stored."""

    def __init__(self, context: StudyContext, navigator: PatchNavigator) -> None:
        self.navigator = navigator
        self._context, self._view, self._study = context, context.view, context.study
        self._writing = deque[Sequence[LabelChange]]()
        """The gestures that are being stored, which the next key must already allow for."""
        self._history_steps = 0

    def label(self, answer: str | None) -> None:
        """Label the selection and move on; or with None, clear its labels and stay."""
        if not self._can_label():
            return
        cells = sorted(self._view.selection.cells)
        if answer and len(cells) > 1 and answer in self._view.settings.classes:
            cells = self._cells_to_overwrite(cells, answer)
        confirms = answer and self.navigator.mode == "doubtful" and self.navigator.offer_is_selected
        self._label_cells(dict.fromkeys(cells, answer), "confirmed" if confirms else "given")

    def accept_suggestions(self) -> None:
        if self._can_label():
            suggestions = self._view.suggestions
            cells = (self._view.selection.cells & suggestions.keys()) - self._answers().keys()
            self._label_cells({cell: suggestions[cell] for cell in sorted(cells)}, "accepted")

    def select_unlabelled(self) -> None:
        if loaded := self._view.loaded:
            self._view.selection.select_cells(set(loaded.readable_cells) - self._answers().keys())

    def store(
        self,
        changes: Sequence[LabelChange],
        source: LabelSource,
        then: Callable[[], object] = ignore,
    ) -> None:
        """Store one gesture and redraw the labels. `then` is called even if that fails."""
        loaded, cell_of = self._view.loaded, self._view.settings.cell_of

        def write() -> dict[GridCell, Label]:
            self._study.labels.assign_many(changes, source)
            return load_labels(self._study, loaded) if loaded else {}

        def draw(labels: dict[GridCell, Label]) -> None:
            self._writing.popleft()
            if loaded:
                self._view.set_labels(loaded, labels)
            self._context.labels_stored.emit()
            then()

        def fail(_: BaseException) -> None:
            self._writing.popleft()
            QApplication.beep()
            then()

        self._writing.append(changes)
        self._context.jobs.edits.run(write, draw, fail, _NOT_STORED)
        self._context.note_activity()
        self.navigator.mark_answered((c.scan, *cell_of(c.window)) for c in changes if c.answer)

    def undo(self) -> None:
        self._step_history(
            self._study.labels.undo,
            tr_noop("There is nothing to undo."),
            tr_noop("Undone: {labels:,} labels in {scans:,} scans."),
        )

    def redo(self) -> None:
        self._step_history(
            self._study.labels.redo,
            tr_noop("There is nothing to redo."),
            tr_noop("Redone: {labels:,} labels in {scans:,} scans."),
        )

    def _can_label(self) -> bool:
        view = self._view
        if view.is_loading or self.navigator.waiting or self._history_steps:
            # The key could be meant for either patch.
            reason = tr("The next patch was still loading. Check the patch, and label it again.")
        elif view.loaded and not view.scan:
            reason = tr(NOT_IN_A_STUDY)
        elif not (view.loaded and view.selection.cells):
            reason = tr("No patch is selected.")
        else:
            return True
        refuse_label(self._context.notifier, reason)
        return False

    def _answers(self) -> dict[GridCell, str]:
        """The current scan's labels, as they will be once every gesture is stored."""
        view = self._view
        answers: dict[GridCell, str | None] = {c: label.answer for c, label in view.labels.items()}
        for changes in self._writing:
            own = (change for change in changes if change.scan == view.scan_id)
            answers |= {view.settings.cell_of(change.window): change.answer for change in own}
        return {cell: answer for cell, answer in answers.items() if answer}

    def _cells_to_overwrite(self, block: list[GridCell], answer: str) -> list[GridCell]:
        """A class skips a block's unreadable patches, and a low-risk class skips its lesions."""
        loaded, answers = self._view.loaded, self._answers()
        is_high_risk = self._view.settings.is_high_risk
        cells = [cell for cell in block if loaded and loaded.grid.readable[cell]]
        benign = [cell for cell in cells if not is_high_risk(answers.get(cell, ""))]
        if not cells:
            refuse_label(self._context.notifier, tr("All the selected patches are unreadable."))
        elif not is_high_risk(answer) and 0 < len(benign) < len(cells):
            message = tr(
                "High-risk labels kept: {count}. To change them, select only those patches.",
                count=len(cells) - len(benign),
            )
            self._context.notifier.tell(message)
            return benign
        return cells

    def _label_cells(self, answers: Mapping[GridCell, str | None], source: LabelSource) -> None:
        if answers and (loaded := self._view.loaded) and loaded.scan:
            scan_id, window = loaded.scan.id, loaded.grid.window
            self.store([LabelChange(scan_id, window(*c), a) for c, a in answers.items()], source)
            if None not in answers.values():
                self.navigator.advance()

    def _step_history(self, step: Callable[[], _Patches], nothing: str, summary: str) -> None:
        context = self._context

        def show(patches: _Patches) -> None:
            self._history_steps -= 1
            if not patches:
                context.notifier.tell(tr(nothing))
                return
            (scan_id, window), scans = patches[0], len({scan for scan, _ in patches})
            if scans > 1:  # the user sees only one of them
                context.notifier.tell(tr(summary, labels=len(patches), scans=scans))
            place = scan_id, *self._view.settings.cell_of(window)
            self.navigator.return_to(CandidatePatch(place, window))
            context.reload_labels()
            context.labels_stored.emit()

        def fail(error: BaseException) -> None:
            self._history_steps -= 1
            context.notifier.report(error)

        self._history_steps += 1
        context.jobs.edits.run(step, show, fail)
