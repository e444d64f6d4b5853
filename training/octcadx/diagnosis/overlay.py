"""The overlay: where in the tissue the evidence for a verdict lies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import binary_erosion

from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.verdict import VerdictPolicy
from octcadx.imaging.grid import PatchGrid
from octcadx.imaging.tissue_mask import tissue_mask
from octcadx.scans.volume import Pixels

Maps = NDArray[np.float32]

EDGE_VALUE = 0.6
"""The overlay's value where the evidence is weakest. It rises to 1 where it is strongest."""
_MIN_RANGE = 0.25  # In log odds. A suspicious frame whose evidence is weak still shows a region.
_LONG_SIDE, _MAX_PIXELS = 320, 8_000_000
_RING_RADIUS = 4


def overlay_shape(frames: int, rows: int, columns: int) -> tuple[int, int]:
    """The size at which a volume's overlay is worked out. It is smooth, so it can be small."""
    step = max(max(rows, columns) / _LONG_SIDE, math.sqrt(frames * rows * columns / _MAX_PIXELS))
    return math.ceil(rows / math.ceil(step)), math.ceil(columns / math.ceil(step))


@dataclass(frozen=True, eq=False)
class Overlay:
    """Draws one prediction over its volume. Every map has the shape (frames, *`shape`)."""

    frames: Pixels
    grid: PatchGrid
    prediction: Prediction
    policy: VerdictPolicy

    @property
    def shape(self) -> tuple[int, int]:
        return overlay_shape(*self.frames.shape)

    def evidence(self) -> Maps:
        """0 where the overlay is clear, and `EDGE_VALUE` to 1 on suspicious tissue."""
        maps = np.zeros((len(self.frames), *self.shape), np.float32)
        suspicious, above_edge = self.policy.suspicious_cells(self.prediction), {}
        for frame in np.flatnonzero(suspicious.any(axis=1)).tolist():
            rows, log_odds = self._log_odds(frame, self.policy.risk_indices)
            allowed = self._tissue_in(frame, rows, suspicious[frame])
            peak = float(log_odds[allowed].max())
            edge = min(0, peak - _MIN_RANGE)
            above_edge[frame] = rows, (log_odds - edge).clip(0) * allowed
        strongest = max((excess.max() for _, excess in above_edge.values()), default=1)
        for frame, (rows, excess) in above_edge.items():
            maps[frame, rows] = (excess > 0) * (EDGE_VALUE + (1 - EDGE_VALUE) * excess / strongest)
        return maps

    def outline(self) -> Maps:
        """The edge of the evidence, and a ring around the strongest point of each frame."""
        maps = self.evidence()
        down, across = np.indices(self.shape, sparse=True)
        for frame in maps:
            if frame.any():
                row, column = np.unravel_index(frame.argmax(), frame.shape)
                edge = (frame > 0) & ~binary_erosion(frame)
                frame[:] = EDGE_VALUE * edge
                frame[np.abs(np.hypot(down - row, across - column) - _RING_RADIUS) < 0.6] = 1
        return maps

    def plain_cam(self, classes: Sequence[int]) -> Maps:
        """The probability of these classes at each place in the strip, whatever the verdict."""
        maps = np.zeros((len(self.frames), *self.shape), np.float32)
        for frame in np.flatnonzero(self.grid.readable.any(axis=1)).tolist():
            rows, log_odds = self._log_odds(frame, classes)
            maps[frame, rows] = (1 + np.tanh(log_odds / 2)) / 2
        return maps

    def at_full_size(self, maps: Maps) -> Maps:
        """Enlarge maps to the shape of the frames, with the same regions and the same peaks."""
        full = np.zeros(self.frames.shape, np.float32)
        for frame in np.flatnonzero(maps.any(axis=(1, 2))):
            picture, size = Image.fromarray(maps[frame]), full.shape[:0:-1]
            full[frame] = np.asarray(picture.resize(size, Image.Resampling.NEAREST))
        return full

    def _log_odds(self, frame: int, classes: Sequence[int]) -> tuple[slice, Maps]:
        """The rows of the strip, and the log odds of these classes against the others there."""
        scale = self.shape[0] / self.frames.shape[1]
        depth = max(1, round(self.grid.height * scale))
        top = min(round(self.grid.tops[frame] * scale), self.shape[0] - depth)
        planes = map(Image.fromarray, np.nan_to_num(self.prediction.cam[frame].astype(np.float32)))
        size = self.shape[1], depth
        logits = np.stack(
            [np.asarray(plane.resize(size, Image.Resampling.BICUBIC)) for plane in planes]
        )
        chosen = np.isin(range(len(logits)), classes)
        log_odds = np.logaddexp.reduce(logits[chosen]) - np.logaddexp.reduce(logits[~chosen])
        return slice(top, top + depth), log_odds

    def _tissue_in(self, frame: int, rows: slice, patches: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The tissue in these patches of the strip, or all their pixels if none can be found."""
        inside = np.zeros((rows.stop - rows.start, self.shape[1]), bool)
        scale = self.shape[1] / self.grid.columns
        for left in np.compress(patches, self.grid.lefts):
            inside[:, int(left * scale) : math.ceil((left + self.grid.width) * scale)] = True
        tissue = inside & tissue_mask(self.frames[frame], self.shape)[rows]
        return tissue if tissue.any() else inside
