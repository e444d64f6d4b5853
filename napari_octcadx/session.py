"""Opening, creating, restoring and closing studies."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import Jobs
from napari_octcadx.core.loading import ScanSource
from napari_octcadx.core.mode import Mode
from napari_octcadx.core.notifier import Notifier
from napari_octcadx.core.scan_view import ScanViewState
from napari_octcadx.workspace import Workspace
from octcadx.clinic.folder_watcher import watched_folder
from octcadx.study.recovery.restore import RestoreResult
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import STUDY_FILE, Study, restore_study, study_folder


class Session(QObject):
    """Holds the open study's workspace, and replaces it when another study opens."""

    changed = Signal()
    """The workspace and the view have been replaced."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.notifier = Notifier(self)
        self.workspace: Workspace | None = None
        self.view = ScanViewState(self, Jobs(self.notifier))
        self._jobs = Jobs(self.notifier)
        self._last_tab = Mode.LABEL

    def open(self, *paths: Path) -> None:
        """Open a study and import the other paths; or import scans; or else just show one."""

        def find() -> tuple[Study | None, Scan | None]:
            if not study_folder(paths[0]):
                return None, None
            study = Study(paths[0])
            # A clinic starts from its worklist, and not from a scan.
            return study, None if watched_folder(study) else study.scans.first()

        def enter(study: Study | None, first: Scan | None) -> None:
            if study:
                self.switch_to(study, None if paths[1:] else self._loose_scan or first)
            if self.workspace:
                self.workspace.context.import_files(*paths[1:] if study else paths)
            else:
                self.view.show(paths[0])

        # In order, so that a scan that is dropped just after a study goes into that study.
        if paths:
            self._jobs.imports.run(find, lambda found: enter(*found))

    def create_study(self, folder: Path, settings: Settings) -> None:
        """The new study imports the current scan, if that is in no other study."""
        scans = [self._loose_scan] if self._loose_scan else []

        def enter(study: Study) -> None:
            self.switch_to(study)
            assert self.workspace
            self.workspace.context.import_files(*scans)

        self._jobs.imports.run(partial(Study.create, folder, settings), enter)

    def restore(self, path: Path, source: Path | None = None) -> None:
        """Rebuild the study at `path` from its backups or from a second disk, and open it."""
        edits = self.view.jobs.edits
        folder = self.workspace.context.study.folder if self.workspace else None
        if folder and path in (folder, folder / STUDY_FILE):
            self.switch_to(None)

        def work() -> RestoreResult:
            edits.wait()
            return restore_study(path, source, self.notifier.progress)

        def reopen(result: RestoreResult) -> None:
            self.notifier.tell(result.summary, *result.lost, *result.notes)
            self.open(path)

        self._jobs.imports.run(work, reopen)

    def switch_to(self, study: Study | None, scan: ScanSource | None = None) -> None:
        """Throw away the workspace with its pending results, and start afresh."""
        if self.workspace:
            self._last_tab = self.workspace.tab
            self.workspace.close()
        else:
            self.view.close_scan()
            self.view.jobs.close()
            self.view.deleteLater()
        jobs = Jobs(self.notifier, self.view.jobs)
        self.workspace = Workspace(self, study, jobs) if study else None
        self.view = self.workspace.view if self.workspace else ScanViewState(self, jobs)
        if self.workspace:
            self.workspace.select_tab(self._last_tab)
        self.changed.emit()
        if scan:
            self.view.show(scan)

    def reopen(self) -> None:
        """Start afresh with the same study, scan and tab. The queue stays, since it blinds."""
        previous, loaded = self.workspace, self.view.loaded
        study = previous.context.study if previous else None
        self.switch_to(study, (loaded.scan or loaded.path) if loaded else None)
        if previous and self.workspace:
            self.workspace.navigator.set_mode(previous.navigator.mode)

    def stop(self) -> None:
        """Stop the workers for good. It touches no Qt object, so it is safe during shutdown."""
        self.notifier.closed = True
        self._jobs.close()
        self.view.jobs.close()

    @property
    def _loose_scan(self) -> Path | None:
        """The file of the current scan, if that is in no study."""
        return self.view.loaded.path if self.view.loaded and not self.view.scan else None
