"""What the window shows, and what its user can ask for. Widgets and layers only draw this."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.loading import (
    GridCell,
    LoadedScan,
    StudySnapshot,
    import_paths,
    load_contents,
    load_labels,
    load_volume,
)
from napari_octcadx.core.prefetch import ScanPrefetcher
from napari_octcadx.core.selection import PatchSelection
from octcadx.clinic.folder_watcher import watched_folder
from octcadx.diagnosis.verdict import VerdictPolicy
from octcadx.exchange.mask_import import import_masks
from octcadx.exchange.scan_import import ImportResult
from octcadx.imaging.grid import PatchWindow
from octcadx.language import tr
from octcadx.progress import ProgressUpdate
from octcadx.study.exams.verdicts import verdict_policy_for
from octcadx.study.labels import Label
from octcadx.study.models import Model
from octcadx.study.scans import Scan, ScanRepository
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
    painting_changed = Signal()
    clinical_changed = Signal()
    examined_changed = Signal()
    told = Signal(str)
    importing = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.study: Study | None = None
        self.last_opened: Path | None = None
        """The study that she last asked for, even if it would not open."""
        self.settings = Settings()
        self.contents = StudySnapshot()
        self.shown: LoadedScan | None = None
        self.labels: dict[GridCell, Label] = {}
        self.selection = PatchSelection(self)
        self._hides_models = False
        self._examined: Model | None = None
        self.painting = False
        """While she paints, the digits and undo are the Mask layer's."""
        self.clinical = False
        """She is reading an exam, and not labelling or training."""
        # Labels have a lane of their own, so that they never wait for a file.
        self._files, self.edits = (
            SerialExecutor(self, self.told.emit),
            SerialExecutor(self, self.told.emit),
        )
        self._ahead = ScanPrefetcher(self)
        self._wanted: Scan | Path | None = None

    @property
    def cell(self) -> GridCell:
        return self.selection.cell

    @property
    def blind(self) -> bool:
        """No model's output may be shown for this scan."""
        scan = self.shown.scan if self.shown else None
        return self._hides_models and scan is not None and scan.split == "test"

    @property
    def scan_id(self) -> int | None:
        return self.shown.scan.id if self.shown and self.shown.scan else None

    @property
    def heading_for(self) -> int | None:
        """The scan that is on show, or soon will be."""
        return self._wanted.id if isinstance(self._wanted, Scan) else self.scan_id

    @property
    def model(self) -> Model | None:
        """The active one, but a signed exam is read with the model that it was signed with."""
        pinned = self.clinical and self.shown and self.shown.scan and self.shown.scan.signed_with
        signed_with = (model for model in self.contents.models if model.id == pinned)
        return self._examined or next(signed_with, self.contents.active)

    @property
    def judge(self) -> VerdictPolicy | None:
        """None if there is no model, or its card cannot be read."""
        card = self.contents.cards.get(self.model.name) if self.model else None
        return verdict_policy_for(self.settings, card) if card else None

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

        def find() -> Study | None:
            self.last_opened = study_folder(paths[0])
            return Study(paths[0]) if self.last_opened else None

        # Decided in the lane, so that a scan dropped together with a study goes into it.
        if paths:
            self._files.run(find, route)

    def reopen(self, study: Study | None, shown: LoadedScan | None) -> None:
        """What another session had open."""
        if study:
            self._enter((), study)
        if shown:
            self.show(shown.scan or shown.path)

    def add(self, *paths: Path) -> None:
        if paths and self.study:
            work = partial(import_paths, self.study, paths, self.report)
            self._files.run(work, partial(self._imported, self.study))

    def add_masks(self, folder: Path, blank_is_background: bool) -> None:
        def tell(result: ImportResult) -> None:
            added = tr(
                "{labels} frames of {scans} scans were given a mask.",
                labels=result.labels,
                scans=len(result.scans),
            )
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

    def show(self, source: Scan | Path, at: PatchWindow | GridCell | None = None) -> None:
        study, self._wanted = self.study, source
        if isinstance(source, Scan) and (ready := self._ahead.take(source)):
            self._display(ready, at)
            return

        def load() -> LoadedScan | None:
            return load_volume(study, source) if self._wanted is source else None

        def display(shown: LoadedScan | None) -> None:
            if self._wanted is source:  # or she has already moved on
                self._display(shown, at)

        def fail(message: str) -> None:
            if self._wanted is source:
                self._display(None)  # or the last scan's verdict would pass for this one's
            self.told.emit(message)

        self._files.run(load, display, fail)

    def go_to(self, scan_id: int, at: PatchWindow | GridCell | None = None) -> None:
        if self.shown and self.scan_id == scan_id and not self.opening:
            self.selection.select(*(at and self.shown.cell_at(at)) or self.cell)
        elif scan := self.contents.by_id.get(scan_id):
            self.show(scan, at)
        elif study := self.study:  # it is newer than the list
            self.refresh()

            def show(scan: Scan) -> None:
                if self.study is study:
                    self.show(scan, at)

            self._files.run(partial(study.scans.get, scan_id), show)

    def prepare(self, scan_ids: Iterable[int]) -> None:
        known = self.contents.by_id
        if self.study:
            wanted = [known[key] for key in scan_ids if key in known and key != self.scan_id]
            self._ahead.read(self.study, wanted)

    def neighbour(self, step: int) -> Scan | None:
        scans = self.contents.scans
        current = self.heading_for
        place = self.contents.places[current] + step if current in self.contents.places else 0
        return scans[place] if 0 <= place < len(scans) else None

    def show_neighbour(self, step: int) -> None:
        if scan := self.neighbour(step):
            self.show(scan)

    def close_scan(self) -> None:
        self._wanted = None
        self._display(None)

    def hide_models(self, hide: bool) -> None:
        """From now on, for test patients' scans."""
        was, self._hides_models = self.blind, hide
        if was != self.blind:
            self.blind_changed.emit()

    def set_painting(self, painting: bool) -> None:
        if painting != self.painting:
            self.painting = painting
            self.painting_changed.emit()

    def examine(self, model: Model | None) -> None:
        """Show this model's results in place of any other's."""
        if model != self._examined:
            self._examined = model
            self.examined_changed.emit()

    def set_clinical(self, clinical: bool) -> None:
        if clinical != self.clinical:
            self.clinical = clinical
            self.clinical_changed.emit()

    def correct(
        self, scan: Scan, patient: str, clock: int | None, day: date | None, whole_exam: bool
    ) -> None:
        def work(scans: ScanRepository) -> None:
            others = scans.of_exam(scan.exam) if whole_exam and scan.exam else []
            clocks = {other.id: other.clock for other in others} | {scan.id: clock}
            scans.correct_many(clocks, patient, day)

        if self.study:
            self.edits.run(partial(work, self.study.scans), lambda _: self.refresh())

    def activate(self, model: str) -> None:
        if self.study:
            self.edits.run(partial(self.study.models.activate, model), lambda _: self.refresh())

    def refresh(self) -> None:
        """Read the study's scans and models again."""
        if (study := self.study) is None:
            return

        def take(contents: StudySnapshot) -> None:
            if self.study is study:
                self.contents = contents
                if self.shown and (scan := self.shown.scan):
                    self.shown.scan = contents.by_id.get(scan.id, scan)
                self.contents_changed.emit()

        self.edits.run(partial(load_contents, study), take)

    def reload_labels(self) -> None:
        if (shown := self.shown) is None:
            return

        def take(labels: dict[GridCell, Label]) -> None:
            if self.shown is shown and labels != self.labels:
                self.labels = labels
                self.labels_changed.emit()

        self.edits.run(partial(load_labels, self.study, shown), take)

    def close(self) -> None:
        self.study = None
        self.close_scan()
        self.study_changed.emit()

    def report(self, step: ProgressUpdate) -> None:
        with suppress(RuntimeError):  # the window has closed, and the import must still finish
            self.importing.emit(step)

    def _enter(self, paths: tuple[Path, ...], study: Study) -> None:
        loose = self.shown.path if self.shown and not self.shown.scan else None
        self.study, self.settings, self.contents = study, study.settings, StudySnapshot()
        self._ahead.forget()
        self.close_scan()
        self.study_changed.emit()
        self.contents_changed.emit()
        self.refresh()
        if paths:
            self.add(*paths)
        elif loose:
            self.show(loose)
        else:  # a clinic starts from its worklist
            self._files.run(
                lambda: None if watched_folder(study) else study.scans.first(),
                partial(self._show_first, study),
            )

    def _show_first(self, study: Study, first: Scan | None) -> None:
        if self.study is study and first and self._wanted is None:
            self.show(first)

    def _imported(self, study: Study, outcome: tuple[Scan | None, list[str]]) -> None:
        first, messages = outcome
        if self.study is study and first:
            self.refresh()
            self.show(first)
        if messages:
            self.told.emit("\n".join(messages))

    def _display(self, shown: LoadedScan | None, at: PatchWindow | GridCell | None = None) -> None:
        self.shown, self.labels = shown, {}
        if shown:
            start = (0, 0) if self.blind else shown.start  # the worst patch would be a hint
            self.selection.start(shown.grid.shape, (at and shown.cell_at(at)) or start)
        self.shown_changed.emit()
        self.reload_labels()
