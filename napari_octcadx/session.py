"""What the window shows, and what its user can ask for. Widgets and layers only draw this."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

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
from octcadx.study.labels import Label
from octcadx.study.mask_importing import import_masks
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study, study_folder


class Session(QObject):
    study_changed = Signal()
    contents_changed = Signal()
    shown_changed = Signal()
    labels_changed = Signal()
    """Those of the scan on show."""
    labelled = Signal()
    """Any of the study's."""
    blind_changed = Signal()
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
        self.labels: dict[Cell, Label] = {}
        self.cell: Cell = (0, 0)
        """The patch in hand."""
        self.selection = frozenset([self.cell])
        """What a key labels: that patch, and maybe others."""
        self.blind = False
        """No model's output is shown."""
        self.painting = False
        """While she paints, the digits and undo are the Mask layer's."""
        # Labels have a lane of their own, so that they never wait for a file.
        self._files, self.edits = Lane(self, self.told.emit), Lane(self, self.told.emit)
        self._ahead = Lane(self, self.told.emit)
        self._wanted: Scan | Path | None = None
        self._prepared: dict[int, Shown | None] = {}
        self._anchor = self.cell

    @property
    def scan_id(self) -> int | None:
        return self.shown.scan.id if self.shown and self.shown.scan else None

    @property
    def opening(self) -> bool:
        return bool(self._files.pending)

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
            work = partial(import_paths, self.study, paths, self.report)
            self._files.run(work, partial(self._imported, self.study))

    def add_masks(self, folder: Path, blank_is_background: bool) -> None:
        def tell(result: Imported) -> None:
            added = f"{result.labels} frames of {len(result.scans)} scans were given a mask."
            self.told.emit("\n".join([added, *result.notes, *result.failures]))
            self.painting_changed.emit()  # the Mask layer is read again
            self.refresh()

        if study := self.study:
            work = partial(import_masks, study, folder, self.report, blank_is_background)
            self._files.run(work, tell)

    def create_study(self, folder: Path, settings: Settings) -> None:
        """The new study takes in a scan that is on show and in no other."""
        loose = (self.shown.path,) if self.shown and not self.shown.scan else ()
        self._files.run(partial(Study.create, folder, settings), partial(self._enter, loose))

    def show(self, source: Scan | Path, at: Window | None = None) -> None:
        study, self._wanted = self.study, source
        if isinstance(source, Scan) and (ready := self._prepared.pop(source.id, None)):
            self._display(ready, at)
            return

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

    def go_to(self, scan_id: int, window: Window) -> None:
        if self.shown and self.scan_id == scan_id and not self.opening:
            self.select(*self.shown.grid.cell(window) or self.cell)
        elif scan := self.contents.by_id.get(scan_id):
            self.show(scan, window)

    def prepare(self, scan_ids: Iterable[int]) -> None:
        """Read these scans ahead, in place of any others, so that they show at once."""
        study, known = self.study, self.contents.by_id
        wanted = [known[key] for key in scan_ids if key in known and key != self.scan_id]
        had, self._prepared = self._prepared, {s.id: self._prepared.get(s.id) for s in wanted}

        def load(scan: Scan) -> Shown | None:
            return load_volume(study, scan) if scan.id in self._prepared else None

        def keep(scan: Scan, shown: Shown | None) -> None:
            if self.study is study and scan.id in self._prepared:
                self._prepared[scan.id] = shown

        for scan in wanted:
            if scan.id not in had:  # a fault is told when the scan is shown
                self._ahead.run(partial(load, scan), partial(keep, scan), lambda message: None)

    def neighbour(self, step: int) -> Scan | None:
        scans = self.contents.scans
        current = self._wanted.id if isinstance(self._wanted, Scan) else self.scan_id
        place = self.contents.places[current] + step if current in self.contents.places else 0
        return scans[place] if 0 <= place < len(scans) else None

    def show_neighbour(self, step: int) -> None:
        if scan := self.neighbour(step):
            self.show(scan)

    def close_scan(self) -> None:
        self._display(None)

    def select(self, frame: int, patch: int, extend: bool = False) -> None:
        """With `extend`, select the block from the last patch that was selected alone."""
        if self.shown:
            frames, patches = self.shown.grid.shape
            cell = (min(max(frame, 0), frames - 1), min(max(patch, 0), patches - 1))
            self._anchor = self._anchor if extend else cell
            sides = (
                range(min(ends), max(ends) + 1) for ends in zip(self._anchor, cell, strict=True)
            )
            self._select(cell, product(*sides))

    def move(self, frames: int, patches: int, extend: bool = False) -> None:
        self.select(self.cell[0] + frames, self.cell[1] + patches, extend)

    def select_frame(self) -> None:
        if self.shown:
            self._select(self.cell, product([self.cell[0]], range(self.shown.grid.shape[1])))

    def select_unlabelled(self, counting: Collection[Cell] = ()) -> None:
        """`counting` are cells whose labels are on their way to the store."""
        cells = self.shown.cells if self.shown else []
        if rest := [cell for cell in cells if cell not in self.labels and cell not in counting]:
            self._select(self.cell if self.cell in rest else rest[0], rest)

    def set_blind(self, blind: bool) -> None:
        if blind != self.blind:
            self.blind = blind
            self.blind_changed.emit()

    def set_painting(self, painting: bool) -> None:
        if painting != self.painting:
            self.painting = painting
            self.painting_changed.emit()

    def correct(self, scan: Scan, patient: str, clock: int | None) -> None:
        if self.study:
            work = partial(self.study.scans.correct, scan.id, patient, clock)
            self.edits.run(work, lambda _: self.refresh())

    def activate(self, model: str) -> None:
        if self.study:
            self.edits.run(partial(self.study.models.activate, model), lambda _: self.refresh())

    def refresh(self) -> None:
        """Read the study's scans and models again."""
        if (study := self.study) is None:
            return

        def take(contents: Contents) -> None:
            if self.study is study:
                self.contents = contents
                if self.shown and (scan := self.shown.scan):
                    self.shown.scan = contents.by_id.get(scan.id, scan)
                self._prepared = {}  # their patients may have changed
                self.contents_changed.emit()

        self.edits.run(partial(load_contents, study), take)

    def reload_labels(self) -> None:
        if (shown := self.shown) is None:
            return

        def take(labels: dict[Cell, Label]) -> None:
            if self.shown is shown and labels != self.labels:
                self.labels = labels
                self.labels_changed.emit()

        self.edits.run(partial(load_labels, self.study, shown), take)

    def close(self) -> None:
        self.study, self._wanted = None, None
        self.close_scan()
        self.study_changed.emit()

    def report(self, step: Step) -> None:
        with suppress(RuntimeError):  # the window has closed, and the import must still finish
            self.importing.emit(step)

    def _enter(self, paths: tuple[Path, ...], study: Study) -> None:
        loose = self.shown.path if self.shown and not self.shown.scan else None
        self.study, self.settings, self.contents = study, study.settings, Contents()
        self._wanted, self._prepared = None, {}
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
        self._anchor, self.selection = self.cell, frozenset([self.cell])
        self.shown_changed.emit()
        self.reload_labels()

    def _select(self, cell: Cell, selection: Iterable[Any]) -> None:
        if (cell, selection := frozenset(selection)) != (self.cell, self.selection):
            self.cell, self.selection = cell, selection
            self.cell_changed.emit()
