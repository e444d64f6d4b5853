"""What the controllers of one open study share."""

from collections.abc import Iterable
from datetime import date
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import Jobs, LatestRequest
from napari_octcadx.core.loading import PatchLocation, StudySnapshot, load_labels, load_snapshot
from napari_octcadx.core.mode import Mode
from napari_octcadx.core.scan_view import ScanViewState
from octcadx.exchange.import_any import import_any
from octcadx.exchange.mask_import import import_masks
from octcadx.jobs.client import ScoringWorker
from octcadx.language import tr
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study


class StudyContext(QObject):
    """The study with its lists, its current scan and its scoring worker.

    It also moves between the study's scans, imports new ones and corrects their details.
    """

    snapshot_changed = Signal()
    labels_stored = Signal()
    """The user has given, undone or redone a label, in any scan."""
    masks_imported = Signal()

    def __init__(self, parent: QObject, study: Study, jobs: Jobs) -> None:
        super().__init__(parent)
        self.study, self.jobs, self.notifier = study, jobs, jobs.notifier
        self.view, self.snapshot = ScanViewState(self, jobs, study), StudySnapshot()
        self.scorer = ScoringWorker(study)
        jobs.cleanup.callback(self.scorer.close)
        self.evaluated_model: Model | None = None
        self._snapshot_request = LatestRequest(jobs.edits)
        self._jumps_to_import = False
        self._told: set[str] = set()
        self.view.scan_changed.connect(self.reload_labels)
        self.view.selection.changed.connect(self.note_activity)
        self.refresh()

    @property
    def model(self) -> Model | None:
        """The model whose results are shown. A signed exam keeps the one it was signed with."""
        if self.view.mode is Mode.EVALUATION:
            return self.evaluated_model
        signed_with = self.view.mode is Mode.EXAM and self.view.scan and self.view.scan.signed_with
        signed = (model for model in self.snapshot.models if model.id == signed_with)
        return next(signed, self.snapshot.active_model())

    def refresh(self) -> None:
        """Read the study's scans and models again."""
        self._snapshot_request.refresh(partial(load_snapshot, self.study), self._set_snapshot)

    def reload_labels(self) -> None:
        if loaded := self.view.loaded:
            read = partial(load_labels, self.study, loaded)
            self.jobs.edits.run(read, partial(self.view.set_labels, loaded))

    def tell_once(self, *messages: str, error: BaseException | None = None) -> None:
        """For problems that background work would meet again and again."""
        self.notifier.tell(*(one for one in messages if one not in self._told), error=error)
        self._told.update(messages)

    def go_to(self, scan_id: int, at: PatchLocation | None = None) -> None:
        view = self.view
        self.note_activity()
        if view.loaded and view.scan_id == scan_id and not view.is_loading:
            view.selection.select(*view.loaded.cell_at(at) or view.cell)
        elif scan := self.snapshot.scans_by_id.get(scan_id):
            view.show(scan, at)
        else:  # it is newer than the snapshot
            self.refresh()
            view.show(scan_id, at)

    def neighbour(self, step: int) -> Scan | None:
        scans, position = self.snapshot.scans, self.snapshot.positions.get(self.view.target_id)
        position = 0 if position is None else position + step
        return scans[position] if 0 <= position < len(scans) else None

    def show_neighbour(self, step: int) -> None:
        if scan := self.neighbour(step):
            self.go_to(scan.id)

    def prefetch(self, scan_ids: Iterable[int]) -> None:
        known, current = self.snapshot.scans_by_id, self.view.scan_id
        self.view.prefetcher.prefetch([known[n] for n in scan_ids if n in known and n != current])

    def note_activity(self) -> None:
        """The user is working, so an import that ends must not put another patch under a key."""
        self._jumps_to_import = False

    def import_files(self, *paths: Path) -> None:
        """Import scans or one table, and then show the first scan."""

        def work() -> Scan | None:
            result = import_any(self.study, paths, self.notifier.progress)
            self.notifier.tell(*result.failures, *result.notes)
            return self.study.scans.get(result.scans[0]) if result.scans else None

        def show(first: Scan | None) -> None:
            self.refresh()
            if first and self._jumps_to_import:
                self.view.show(first)
            elif first:
                self.notifier.tell(tr("The import has finished."))
                self.reload_labels()

        if paths:
            self._jumps_to_import = True
            self.jobs.imports.run(work, show)

    def import_masks(self, folder: Path, blank_is_background: bool) -> None:
        def work() -> None:
            result = import_masks(self.study, folder, self.notifier.progress, blank_is_background)
            summary = tr(
                "Imported masks for {frames} frames in {scans} scans.",
                frames=result.labels,
                scans=len(result.scans),
            )
            self.notifier.tell(summary, *result.notes, *result.failures)

        def show(_: None) -> None:
            self.masks_imported.emit()
            self.refresh()

        self.jobs.imports.run(work, show)

    def correct_scan(
        self, scan: Scan, patient: str, clock: int | None, day: date | None, whole_exam: bool
    ) -> None:
        def work() -> None:
            others = self.study.scans.of_exam(scan.exam) if whole_exam and scan.exam else []
            clocks = {other.id: other.clock for other in others} | {scan.id: clock}
            self.study.scans.correct_many(clocks, patient, day)

        self.jobs.edits.run(work, lambda _: self.refresh())

    def _set_snapshot(self, snapshot: StudySnapshot) -> None:
        self.snapshot = snapshot
        if (loaded := self.view.loaded) and loaded.scan:
            loaded.scan = snapshot.scans_by_id.get(loaded.scan.id, loaded.scan)
        elif loaded and not self.view.is_loading:  # it may just have been added to the study
            digest = loaded.volume.digest
            if added := next((scan for scan in snapshot.scans if scan.digest == digest), None):
                self.view.show(added, self.view.cell)
        self.snapshot_changed.emit()
