"""The current scan and everything that is drawn with it."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import Jobs, LatestRequest
from napari_octcadx.core.loading import (
    DisplayedResult,
    GridCell,
    LoadedScan,
    PatchLocation,
    ScanSource,
    load_scan,
)
from napari_octcadx.core.mode import Mode
from napari_octcadx.core.prefetch import Prefetcher
from napari_octcadx.core.selection import PatchSelection
from octcadx.diagnosis.finding import VolumeFinding
from octcadx.study.labels import Label
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study

OverlayStyle = Literal["outline", "filled", "plain"]


@dataclass(frozen=True)
class OverlayChoice:
    """What the CAM layer shows."""

    style: OverlayStyle = "outline"
    class_name: str | None = None
    """The class of a plain CAM, or None for all the high-risk classes."""


class ScanViewState(QObject):
    """The one state that the layers and the heat matrix draw. It also works without a study."""

    scan_changed = Signal()
    labels_changed = Signal()
    suggestions_changed = Signal()
    result_changed = Signal()
    """The result, the scoring error or the choice of overlay has changed."""
    mode_changed = Signal()
    blind_changed = Signal()

    def __init__(self, parent: QObject, jobs: Jobs, study: Study | None = None) -> None:
        super().__init__(parent)
        self.jobs, self.settings = jobs, study.settings if study else Settings()
        self.mode = Mode.LABEL if study else Mode.NO_STUDY
        self.loaded: LoadedScan | None = None
        self.selection = PatchSelection(self)
        self.suggestions: dict[GridCell, str] = {}
        """The live model's classes for unlabelled patches. They are never stored."""
        self.result: DisplayedResult | None = None
        self.scoring_error: str | None = None
        self.overlay = OverlayChoice()
        self._load, self._loading = partial(load_scan, study), LatestRequest(jobs.pool)
        # The key is the whole Scan, so that one whose patient has changed is read again.
        self.prefetcher = Prefetcher[Scan, LoadedScan](jobs.pool, self._load)
        self._requested: ScanSource | None = None
        self._blinds_test_patients = False

    @property
    def scan(self) -> Scan | None:
        """None if no scan is shown, or if it is not in the study."""
        return self.loaded.scan if self.loaded else None

    @property
    def scan_id(self) -> int | None:
        return self.scan.id if self.scan else None

    @property
    def target_id(self) -> int | None:
        """The scan that is shown, or soon will be."""
        if isinstance(self._requested, Scan):
            return self._requested.id
        return self._requested if isinstance(self._requested, int) else self.scan_id

    @property
    def is_loading(self) -> bool:
        return self._loading.busy

    @property
    def cell(self) -> GridCell:
        return self.selection.cell

    @property
    def labels(self) -> dict[GridCell, Label]:
        return self.loaded.labels if self.loaded else {}

    @property
    def blind(self) -> bool:
        """Whether every model's output must be hidden for this scan."""
        return self._blinds_test_patients and self.scan is not None and self.scan.split == "test"

    @property
    def finding(self) -> VolumeFinding | None:
        """The model's finding or, until there is one, that of the scan's quality."""
        if self.result:
            return self.result.finding
        return self.loaded.quality if self.loaded else None

    def show(self, source: ScanSource, at: PatchLocation | None = None) -> None:
        def fail(error: BaseException) -> None:
            self._display(None)  # or the last scan's verdict would pass for this one's
            self.jobs.notifier.report(error)

        self._requested = source
        if isinstance(source, Scan) and (ready := self.prefetcher.take(source)):
            self._display(ready, at)
        else:
            self._loading.request(partial(self._load, source), partial(self._display, at=at), fail)

    def close_scan(self) -> None:
        self._requested = None
        self._display(None)

    def set_labels(self, loaded: LoadedScan, labels: dict[GridCell, Label]) -> None:
        """Labels are kept with their scan, so a late result cannot be drawn on another."""
        if labels != loaded.labels:
            loaded.labels = labels
            self.labels_changed.emit()

    def set_suggestions(self, suggestions: dict[GridCell, str]) -> None:
        self.suggestions = suggestions
        self.suggestions_changed.emit()

    def set_result(self, result: DisplayedResult | None, error: str | None = None) -> None:
        self.result, self.scoring_error = result, error
        self.result_changed.emit()

    def set_overlay(self, choice: OverlayChoice) -> None:
        self.overlay = choice
        self.result_changed.emit()

    def set_mode(self, mode: Mode) -> None:
        if mode is not self.mode:
            self.mode = mode
            self.mode_changed.emit()

    def blind_test_patients(self, blind: bool) -> None:
        was_blind, self._blinds_test_patients = self.blind, blind
        if self.blind != was_blind:
            self.blind_changed.emit()

    def _display(self, loaded: LoadedScan | None, at: PatchLocation | None = None) -> None:
        self._loading.cancel()
        self.loaded, self.suggestions, self.result, self.scoring_error = loaded, {}, None, None
        if loaded:
            start = (0, 0) if self.blind else loaded.worst_cell  # the worst patch would be a hint
            self.selection.reset(loaded.grid.shape, loaded.cell_at(at) or start)
        self.scan_changed.emit()
