"""Which pixels of a frame lie in tissue, dark cysts included."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter

from octcadx.scans.volume import Pixels

# As fractions of the way from background to peak. A couplant band is dimmer than a surface.
_SURFACE, _FLOOR = 0.3, 0.13
# As fractions of the mask's rows and columns.
_SMOOTHING = 0.015, 0.02
_WHITE = 0.985


def tissue_mask(frame: Pixels, shape: tuple[int, int]) -> NDArray[np.bool_]:
    """A mask of this shape, true from the surface down to the last signal in each column."""
    picture = Image.fromarray(frame.astype(np.float32))
    grey = np.array(picture.resize(shape[::-1], Image.Resampling.BOX))
    grey -= grey.min()
    # Speckle is never white over a whole area. Padding is, such as the corners of a levelled scan.
    white = minimum_filter(grey, 2) >= _WHITE * (float(frame.max()) - float(frame.min()) or 1)
    grey[maximum_filter(white | (minimum_filter(grey, 2) >= grey.max()), 5)] = 0
    size = [2 * round(part * side / 2) + 1 for part, side in zip(_SMOOTHING, shape, strict=True)]
    smooth = uniform_filter(grey, size)
    background, peak = np.percentile(smooth[::2, ::2], (10, 99))
    signal = (smooth - background) / (peak - background or 1)
    # A dim column, such as one in a shadow, has a dim surface.
    surface = signal > np.maximum(_SURFACE * signal.max(axis=0).clip(max=1), _FLOOR)
    under_surface = np.logical_or.accumulate(surface)
    over_floor = np.logical_or.accumulate(signal[::-1] > _FLOOR)[::-1]
    return np.asarray(under_surface & over_floor)
