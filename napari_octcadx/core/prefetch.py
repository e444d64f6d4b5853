"""Scans that are read before they are wanted, so that they show at once."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import QObject

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.loading import LoadedScan, load_volume
from octcadx.study.scans import Scan
from octcadx.study.study import Study


class ScanPrefetcher:
    def __init__(self, parent: QObject) -> None:
        self._lane = SerialExecutor(
            parent, lambda message: None
        )  # a fault is told when the scan is shown
        # By all that is known of a scan, so that one whose patient has changed is read again.
        self._kept: dict[Scan, LoadedScan | None] = {}

    def read(self, study: Study, scans: Sequence[Scan]) -> None:
        """In place of any others."""
        had, self._kept = self._kept, {scan: self._kept.get(scan) for scan in scans}

        def load(scan: Scan) -> LoadedScan | None:
            return load_volume(study, scan) if scan in self._kept else None

        def keep(scan: Scan, shown: LoadedScan | None) -> None:
            if scan in self._kept:
                self._kept[scan] = shown

        for scan in (scan for scan in self._kept if scan not in had):
            self._lane.run(partial(load, scan), partial(keep, scan))

    def take(self, scan: Scan) -> LoadedScan | None:
        return self._kept.pop(scan, None)

    def forget(self) -> None:
        self._kept = {}
