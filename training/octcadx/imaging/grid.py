"""The patch grid: a strip of overlapping windows in each frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octcadx.imaging.quality import QualityDefect, defects_of_bins
from octcadx.imaging.strip import strip_top
from octcadx.imaging.surface import find_surface
from octcadx.imaging.threads import parallel_map
from octcadx.imaging.tissue import DepthProfile
from octcadx.scans.volume import Pixels

# The fraction of a patch's width that must show tissue.
_READABLE_WIDTH = 0.5
# Tissue outside the strip may hold a lesion, so less of a patch's width may be lost in that way.
_MAX_OUTSIDE_WIDTH = 0.25
# Windows that are shifted by at most this fraction of their height show the same patch.
_MAX_SHIFT = 1 / 8


class PatchWindow(NamedTuple):
    """The rectangle of pixels that a patch covers. Labels are tied to this, not to a grid cell."""

    frame: int
    top: int
    left: int
    height: int
    width: int

    def is_level_with(self, top: int) -> bool:
        """Whether a strip that starts at this row covers nearly the same rows."""
        return abs(self.top - top) <= _MAX_SHIFT * self.height


@dataclass(frozen=True, eq=False)
class PatchGrid:
    """Where a volume's patches lie, and which of them can be read."""

    tops: tuple[int, ...]
    """The strip's first row, for each frame."""
    lefts: tuple[int, ...]
    height: int
    width: int
    defects: NDArray[np.int_]
    """(frames, patches): each patch's `QualityDefect`."""

    @cached_property
    def readable(self) -> NDArray[np.bool_]:
        return np.asarray(self.defects == QualityDefect.NONE)

    @property
    def commonest_defect(self) -> QualityDefect:
        return _commonest(self.defects)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.tops), len(self.lefts)

    @property
    def columns(self) -> int:
        return self.lefts[-1] + self.width

    def window(self, frame: int, patch: int) -> PatchWindow:
        if not (0 <= frame < len(self.tops) and 0 <= patch < len(self.lefts)):
            raise IndexError(f"no patch {patch} of frame {frame} in a grid of {self.shape}")
        return PatchWindow(frame, self.tops[frame], self.lefts[patch], self.height, self.width)

    def cell(self, window: PatchWindow) -> tuple[int, int] | None:
        """The (frame, patch) that covers nearly the same pixels as a window, if there is one."""
        same_columns = window.left in self.lefts and window.width == self.width
        if same_columns and window.is_level_with(self.tops[window.frame]):
            return window.frame, self.lefts.index(window.left)
        return None

    def nearest_patch(self, column: float) -> int:
        return int(np.argmin(np.abs(np.add(self.lefts, self.width / 2) - column)))


def window_lefts(columns: int, window: int, stride: int) -> tuple[int, ...]:
    """Each window's first column. The last window always ends at the frame's right edge."""
    last = max(columns - window, 0)
    return (*range(0, last, stride), last)


def strip_grid(frames: Pixels, window: int, stride: int, top: int | None = None) -> PatchGrid:
    """Find the tissue in each frame, lay a strip of windows over it, and check their quality.

    With `top`, the strips start at that row, wherever the tissue is.
    """
    _, rows, columns = frames.shape
    height, width = min(window, rows), min(window, columns)
    lefts = window_lefts(columns, window, stride)

    def strip_of(frame: Pixels) -> tuple[int, list[QualityDefect]]:
        profile = DepthProfile(frame)
        surface = find_surface(profile, height)
        first = strip_top(profile, surface, height) if top is None else top
        bins = defects_of_bins(profile, surface, first, height)
        inside = np.abs(profile.bin_centres - np.add(lefts, width / 2)[:, None]) <= width / 2
        return first, [_defect_of_patch(bins[own]) for own in inside]

    tops, defects = zip(*parallel_map(strip_of, frames), strict=True)
    return PatchGrid(tops, lefts, height, width, np.array(defects))


def single_patch_grid(image: Pixels) -> PatchGrid:
    """The grid of a ready-cut patch, which may be all tissue and so needs only some structure."""
    rows, columns = image.shape
    defect = QualityDefect.NONE if DepthProfile(image).has_structure() else QualityDefect.NOISE
    return PatchGrid((0,), (0,), rows, columns, np.array([[defect]]))


def _defect_of_patch(bins: NDArray[np.int_]) -> QualityDefect:
    counts = np.bincount(bins, minlength=len(QualityDefect)).tolist()
    if counts[QualityDefect.OUTSIDE_STRIP] > _MAX_OUTSIDE_WIDTH * len(bins):
        return QualityDefect.OUTSIDE_STRIP
    readable = counts[QualityDefect.NONE] >= _READABLE_WIDTH * len(bins)
    return QualityDefect.NONE if readable else _commonest(bins)


def _commonest(defects: NDArray[np.int_]) -> QualityDefect:
    return QualityDefect(
        int(np.bincount(defects[defects != QualityDefect.NONE], minlength=1).argmax())
    )
