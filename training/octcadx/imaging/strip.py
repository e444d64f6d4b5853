"""Which rows of a frame its strip of patches covers."""

import numpy as np

from octcadx.imaging.surface import UPPER_TISSUE, Surface
from octcadx.imaging.tissue import CLIPPED_STEP, DepthProfile

# As fractions of the strip's depth: the rows kept above the tissue (75 of 600), the fewest that
# are kept above a curved surface, and the deepest probe that still counts as lying on the tissue.
_HEADROOM, _MIN_HEADROOM, _PROBE_DEPTH = 1 / 8, 1 / 32, 1 / 4
# The tissue starts where this fraction of its width has started.
_HIGHEST = 0.15
# The fraction of the tissue's width that another strip must gain.
_WORTH_MOVING = 0.05


def strip_top(profile: DepthProfile, surface: Surface, height: int) -> int:
    """The first row of a strip of this height.

    Stored labels and released models rely on the strip that starts above the first bright row. So
    that strip is kept, unless the row is far from the tissue or another strip holds much more.
    """
    lowest, headroom = len(profile.level) - height, round(_HEADROOM * height)
    bright = profile.first_bright_row()
    usual = min(max(bright - headroom, 0), lowest)
    rows = np.sort(surface.rows[surface.clear])
    if not (lowest and len(rows)):
        return usual

    # A strip at the frame's edge holds all that there is to hold on that side.
    tops = np.arange(lowest + 1)
    first = np.searchsorted(rows, tops + _MIN_HEADROOM * height)
    last = np.searchsorted(rows, tops + (1 - UPPER_TISSUE) * height - CLIPPED_STEP, "right")
    first[0], last[-1] = 0, len(rows)
    held = last - first

    highest = int(_HIGHEST * len(rows))
    gap = np.sort(surface.covered_from[surface.clear])[highest] - bright
    on_tissue = gap <= _PROBE_DEPTH * height
    missed = surface.clear & (
        surface.above(usual) | (surface.below(usual, height) & (usual < lowest))
    )
    if on_tissue and held.max() - (len(rows) - missed.sum()) <= _WORTH_MOVING * len(rows):
        return usual
    best = tops[held == held.max()]
    return int(best[np.abs(best - (rows[highest] - headroom)).argmin()])
