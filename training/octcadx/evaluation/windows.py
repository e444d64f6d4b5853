"""A model's probabilities for the pixels that a label is on, which may be off the scan's grid."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from octcadx.diagnosis.prediction import Prediction
from octcadx.imaging.grid import PatchWindow
from octcadx.study.scans import Scan
from octcadx.study.study import Study

PredictStrip = Callable[[Scan, int, int], NDArray[np.float32]]
"""From a scan, a frame and a first row to the probabilities of that strip's patches."""


class GridMatcher:
    """Tells which windows lie on their scan's grid."""

    def __init__(self, study: Study) -> None:
        self._settings = study.settings
        read = lru_cache(1)(study.scans.read)
        self._top = cache(lambda scan, frame: study.settings.grid(read(scan), [frame]).tops[0])

    def is_on_grid(self, scan: Scan, window: PatchWindow, prediction: Prediction) -> bool:
        """For a prediction of format 4, this may have to read the scan's file."""
        if prediction.tops.size:
            return window.is_level_with(int(prediction.tops[window.frame]))
        if self._settings.is_patch(scan.frames) or window.height < self._settings.window:
            return True
        return window.is_level_with(self._top(scan, window.frame))


class WindowScorer:
    """Takes a window's probabilities from its grid cell, or else scores its own strip."""

    def __init__(self, study: Study, predict_strip: PredictStrip) -> None:
        self._settings, self._matcher = study.settings, GridMatcher(study)
        self._predict_strip = cache(predict_strip)

    def probabilities(
        self, scan: Scan, window: PatchWindow, prediction: Prediction
    ) -> NDArray[np.float32]:
        frame, patch = self._settings.cell_of(window)
        if self._matcher.is_on_grid(scan, window, prediction):
            return np.asarray(prediction.probabilities[frame, patch])
        return np.asarray(self._predict_strip(scan, frame, window.top)[patch])
