"""A frame's layers and levels, and where its tissue starts."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from octcadx.scans.volume import Pixels

BIN_COLUMNS = 20
CLIPPED_STEP = 4
_SMOOTHING_ROWS = 9
# This fraction of the way from background to peak is above a couplant band, below dim epithelium.
_BRIGHT = 0.5
# Specular spots are narrower than this fraction of the frame.
_BRIGHT_WIDTH = 0.15


class DepthProfile:
    """A frame averaged over bins of columns, which leaves its layers and removes speckle."""

    def __init__(self, frame: Pixels) -> None:
        rows, columns = frame.shape
        width = min(BIN_COLUMNS, columns)
        binned = frame[:, : columns // width * width].reshape(rows, -1, width).astype(np.float32)
        binned -= binned.min()
        mean = np.full(width, 1 / width, np.float32)
        sampled = binned[::CLIPPED_STEP]  # a sample of the rows is enough, and is quicker
        saturated = (sampled == sampled.max()).astype(np.float32)
        self.clipped = np.einsum("rbc,c->rb", saturated, mean)
        self.level: NDArray[np.float32] = np.einsum("rbc,c->rb", binned, mean)
        binned -= self.level[..., None]
        self.speckle = np.sqrt(np.einsum("rbc,rbc->rb", binned, binned) / width)
        self.smooth = uniform_filter1d(self.level, _SMOOTHING_ROWS, axis=0)
        self.background, dark, self.peak = np.percentile(self.smooth[::3], (5, 10, 99))
        self.noise = float(self.speckle[self.smooth <= dark].mean())
        self.bin_centres = (np.arange(self.level.shape[1]) + 0.5) * width

    def first_bright_row(self) -> int:
        """The first row of the sheath or of the tissue, or 0 if there is neither."""
        bright = self.level > self.background + _BRIGHT * (self.peak - self.background)
        return int(np.argmax(bright.mean(axis=1) >= _BRIGHT_WIDTH))

    def has_structure(self) -> bool:
        """False for a blank image or plain noise, whose bins differ by chance alone."""
        by_chance = self.speckle.mean() / np.sqrt(BIN_COLUMNS * _SMOOTHING_ROWS)
        return bool(self.smooth.std() > 1.5 * by_chance)
