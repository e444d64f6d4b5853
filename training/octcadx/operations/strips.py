"""Scores a strip that is not part of a scan's grid, for the labels that lie on it."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from octcadx.imaging.grid import strip_grid
from octcadx.imaging.quality import QualityDefect
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.study import Study

if TYPE_CHECKING:
    from octcadx.learning.inference.scorer import Scorer


class StripScorer:
    """Runs one model on given rows of a study's scans. Nothing is stored."""

    def __init__(self, study: Study, model: Model) -> None:
        self._settings, self._model = study.settings, model
        self._read = lru_cache(1)(study.scans.read)

    def predict(self, scan: Scan, frame: int, top: int) -> NDArray[np.float32]:
        """(patches, classes): the probabilities along the strip, NaN where it is unreadable."""
        volume, settings = self._read(scan), self._settings
        strip = strip_grid(volume.frames[[frame]], settings.window, settings.stride, top)
        # The scorer skips unreadable frames, but a model of whole volumes still sees them.
        defects = np.full((scan.frames, len(strip.lefts)), QualityDefect.OUTSIDE_STRIP)
        defects[frame] = strip.defects[0]
        grid = replace(strip, tops=(top,) * scan.frames, defects=defects)
        return np.asarray(self._scorer.predict(volume, grid).probabilities[frame])

    @cached_property
    def _scorer(self) -> Scorer:
        from octcadx.learning.inference.scorer import Scorer

        return Scorer(self._model, self._settings.classes)
