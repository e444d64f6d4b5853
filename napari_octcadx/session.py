"""What the window shows, and what its user can ask for. Widgets and layers only draw this."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_octcadx.background import Lane
from napari_octcadx.loading import (
    Cell,
    Contents,
    Shown,
    import_paths,
    load_contents,
    load_labels,
    load_volume,
)
from octcadx.imaging.grid import Window
from octcadx.progress import Step
from octcadx.study.importing import Imported
from octcadx.study.mask_importing import import_masks
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study, study_folder


class Session(QObject):
    study_changed = Signal()
    contents_changed = Signal()
    shown_changed = Signal()
    labels_changed = Signal()
    cell_changed = Signal()
    painting_changed = Signal()
    told = Signal(str)
    importing = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.study: Study | None = None
        self.settings = Settings()
        self.contents = Contents()
        self.shown: Shown | None = None
        self.labels: dict[Cell, str] = {}
        self.cell: Cell = (0, 0)
        self.painting = False
        """While she paints, the digits and undo are the Mask layer's."""
        # Labels have a lane of their own, so that they never wait for a file.
        self._files, self._edits = Lane(self, self.told.emit), Lane(self, self.told.emit)
        self._wanted: Scan | Path | None = None

    def open(self, *paths: Path) -> None:
        """Open a study, or add scans to the open one, or with none open just show a scan."""

        def route(study: Study | None) -> None:
            if study:
                self._enter(paths[1:], study)
            elif self.study:
                self.add(*paths)
            else:
                self.show(paths[0])

        # Decided in the lane, so that a scan dropped together with a study goes into it.
        if paths:
            self._files.run(lambda: Study(paths[0]) if study_folder(paths[0]) else None, route)

    def add(self, *paths: Path) -> None:
        if paths and self.study:
            work = partial(import_paths, self.study, paths, self._report)
            self._files.run(work, partial(self._imported, self.study))

    def add_masks(self, folder: Path, blank_is_background: bool) -> None:
        def tell(result: Imported) -> None:
            added = f"{result.labels} frames of {len(result.scans)} scans were given a mask."
            self.told.emit("\n".join([added, *result.notes, *result.failures]))
            self.painting_changed.emit()  # the Mask layer is read again
            self.refresh()

        if study := self.study:
            work = partial(import_masks, study, folder, self._report, blank_is_background)
            self._files.run(work, tell)

    def create_study(self, folder: Path, settings: Settings) -> None:
        """The new study takes in a scan that is on show and in no other."""
        loose = (self.shown.path,) if self.shown and not self.shown.scan else ()
        self._files.run(partial(Study.create, folder, settings), partial(self._enter, loose))

    def show(self, source: Scan | Path, at: Window | None = None) -> None:
        study, self._wanted = self.study, source

        def load() -> Shown | None:
            return load_volume(study, source) if self._wanted is source else None

        def display(shown: Shown | None) -> None:
            if self._wanted is source:  # or she has already moved on
                self._display(shown, at)

        def fail(message: str) -> None:
            if self._wanted is source:
                self._display(None)  # or the last scan's verdict would pass for this one's
            self.told.emit(message)

        self._files.run(load, display, fail)

    def show_neighbour(self, step: int) -> None:
        scans = self.contents.scans
        current = self._wanted if isinstance(self._wanted, Scan) else self.shown and self.shown.scan
        ids = [scan.id for scan in scans]
        place = ids.index(current.id) + step if current and current.id in ids else 0
        if 0 <= place < len(scans):
            self.show(scans[place])

    def close_scan(self) -> None:
        self._display(None)

    def select(self, frame: int, patch: int) -> None:
        if self.shown:
            frames, patches = self.shown.grid.shape
            cell = (min(max(frame, 0), frames - 1), min(max(patch, 0), patches - 1))
            if cell != self.cell:
                self.cell = cell
                self.cell_changed.emit()

    def move(self, frames: int, patches: int) -> None:
        self.select(self.cell[0] + frames, self.cell[1] + patches)

    def label(self, answer: str | None) -> None:
        """Label the selected patch. It is drawn only once it is stored."""
        if not (self.study and self.shown and self.shown.scan):
            self.told.emit("That label was not stored: add the scan to a study first.")
            return
        if self._files.pending:  # she may mean the scan that is on its way
            self.told.emit("That label was not stored: another scan was being opened.")
            return
        window = self.shown.grid.window(*self.cell)
        self._edits.run(
            partial(self.study.labels.give, self.shown.scan.id, [window], answer),
            lambda _: self._reload_labels(),
            lambda message: self.told.emit(f"That label was not stored. {message}"),
        )

    def set_painting(self, painting: bool) -> None:
        if painting != self.painting:
            self.painting = painting
            self.painting_changed.emit()

    def undo(self) -> None:
        if self.study:
            self._step_history(self.study, self.study.labels.undo, "undo")

    def redo(self) -> None:
        if self.study:
            self._step_history(self.study, self.study.labels.redo, "redo")

    def correct(self, scan: Scan, patient: str, clock: int | None) -> None:
        if self.study:
            work = partial(self.study.scans.correct, scan.id, patient, clock)
            self._edits.run(work, lambda _: self.refresh())

    def activate(self, model: str) -> None:
        if self.study:
            self._edits.run(partial(self.study.models.activate, model), lambda _: self.refresh())

    def refresh(self) -> None:
        """Read the study's scans and models again."""
        if (study := self.study) is None:
            return

        def take(contents: Contents) -> None:
            if self.study is study:
                self.contents = contents
                if self.shown and (scan := self.shown.scan):
                    self.shown.scan = {s.id: s for s in contents.scans}.get(scan.id, scan)
                self.contents_changed.emit()

        self._edits.run(partial(load_contents, study), take)

    def close(self) -> None:
        self.study, self._wanted = None, None
        self.close_scan()
        self.study_changed.emit()

    def _report(self, step: Step) -> None:
        with suppress(RuntimeError):  # the window has closed, and the import must still finish
            self.importing.emit(step)

    def _enter(self, paths: tuple[Path, ...], study: Study) -> None:
        loose = self.shown.path if self.shown and not self.shown.scan else None
        self.study, self.settings, self.contents = study, study.settings, Contents()
        self._wanted = None
        self.close_scan()
        self.study_changed.emit()
        self.contents_changed.emit()
        self.refresh()
        if paths:
            self.add(*paths)
        elif loose:
            self.show(loose)
        else:
            self._files.run(study.scans.all, partial(self._show_first, study))

    def _show_first(self, study: Study, scans: list[Scan]) -> None:
        if self.study is study and scans and self._wanted is None:
            self.show(scans[0])

    def _imported(self, study: Study, outcome: tuple[Scan | None, list[str]]) -> None:
        first, messages = outcome
        if self.study is study and first:
            self.refresh()
            self.show(first)
        if messages:
            self.told.emit("\n".join(messages))

    def _display(self, shown: Shown | None, at: Window | None = None) -> None:
        self.shown, self.labels = shown, {}
        self.cell = ((at and shown.grid.cell(at)) or shown.start) if shown else (0, 0)
        self.shown_changed.emit()
        self._reload_labels()

    def _reload_labels(self) -> None:
        if (shown := self.shown) is None:
            return

        def take(labels: dict[Cell, str]) -> None:
            if self.shown is shown:
                self.labels = labels
                self.labels_changed.emit()

        self._edits.run(partial(load_labels, self.study, shown), take)

    def _step_history(
        self, study: Study, step: Callable[[], tuple[int, Window] | None], verb: str
    ) -> None:
        def work() -> tuple[Scan, Window] | None:
            return (study.scans.get(place[0]), place[1]) if (place := step()) else None

        def go_there(place: tuple[Scan, Window] | None) -> None:
            if place is None:
                self.told.emit(f"There is nothing to {verb}.")
            elif self.study is study:
                scan, window = place
                if self.shown and self.shown.scan and self.shown.scan.id == scan.id:
                    self.select(*self.shown.grid.cell(window) or self.cell)
                    self._reload_labels()
                else:
                    self.show(scan, window)

        self._edits.run(work, go_there)
