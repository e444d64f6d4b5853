"""The probe's effects: the surface's position, the sheath or couplant, streaks and glints."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .fields import ACROSS, DEEPEST, DEPTH, STEP, ByteImage, Floats, RandomField, bump, ramp, widen
from .plan import COLUMNS, ROWS, PatientTraits
from .speckle import NOISE_FLOOR

SHEATH_GAP = 14
_HEIGHT = np.arange(-12, 90)[:, None]  # The rows above the surface where the probe shows.


class Probe:
    """The probe as it lies at one clock position."""

    def __init__(self, rng: np.random.Generator, traits: PatientTraits, motion: float = 0) -> None:
        self._traits = traits
        self._gain = traits.gain * rng.uniform(0.97, 1.03)
        self._sheath_level = rng.uniform(175, 200)
        across = ACROSS - COLUMNS / 2
        tilt, bow = traits.tilt + rng.uniform(-0.015, 0.015), rng.uniform(-12, 25)
        self._rest = traits.surface_row + tilt * across + bow * (across / (COLUMNS / 2)) ** 2
        self._sway, self._shine = RandomField(rng, 130), RandomField(rng, 22)
        self._streaks, self._shadows = RandomField(rng, 2.5), RandomField(rng, 6)
        self._glints = RandomField(rng, 5)
        self._motion, self._tremor = motion, RandomField(rng, 25) if motion else None

    def surface(self, frame: int) -> Floats:
        """Return the row at which the tissue starts, for each column of the frame."""
        row = self._rest + 4 * self._sway.at(frame)
        if self._tremor:  # Unlike anatomy, a movement does not carry over to the next frame.
            row = row + self._motion * self._tremor.at(7 * frame)
        return np.maximum(widen(row), np.float32(_HEIGHT.max()))

    def image(self, frame: int, tissue: Floats, surface: Floats) -> ByteImage:
        """Return the mean grey levels of the whole frame, before speckle."""
        # Specks on the sheath shade whole columns.
        shadows = 0.3 * ramp(self._shadows.at(frame), 2.0, 3.0)
        tissue = tissue * ramp(DEPTH, -6, 5)  # The optics blur the surface too.
        signal = tissue * (self._gain * (1 + 0.03 * self._streaks.at(frame) - shadows))
        flat = np.minimum(np.sqrt(signal * signal + NOISE_FLOOR**2), 255).astype(np.uint8)
        levels = place_below_surface(surface, flat, NOISE_FLOOR)

        rows, columns = np.rint(surface).astype(np.intp) - _HEIGHT, np.arange(COLUMNS)
        cover = self._cover(frame, surface - rows.astype(np.float32))
        levels[rows, columns] = np.maximum(levels[rows, columns], cover.astype(np.uint8))
        return levels

    def _cover(self, frame: int, height: Floats) -> Floats:
        """Return the grey levels of the sheath or the couplant, by height above the surface."""
        shine = 1 + 0.05 * widen(self._shine.at(frame))
        if self._traits.couplant:
            top = height - self._traits.couplant
            cover = shine * (40 * ramp(top, 3, -3) * ramp(height, -6, -3) + 35 * bump(top, 4))
        else:
            top = height - 3 - SHEATH_GAP
            lines = bump(top, 4.5) + bump(height - 3, 4.5)
            cover = shine * (self._sheath_level * lines + 22 * ramp(top, 0, -2))
        glints = widen(ramp(self._glints.at(frame), 2.2, 2.8))
        # A glint saturates the detector, which smears it along its column.
        flare = 170 * glints * bump(top, 5) + 75 * glints**4 * bump(top, 25)
        lit: Floats = np.minimum(self._gain * cover + flare, 255)
        return lit


def place_below_surface(surface: Floats, flat: ByteImage, fill: int) -> ByteImage:
    """Enlarge an image on the anatomy's grid to a frame, each column starting at its surface."""
    padded = np.full((flat.shape[1], 2 * ROWS), fill, np.uint8)
    for offset in range(STEP):
        padded[:, ROWS + offset : ROWS + DEEPEST : STEP] = flat.T
    # Copying one run for each column is far cheaper than indexing each pixel.
    runs = sliding_window_view(padded, ROWS, axis=1)
    starts = ROWS - np.rint(surface).astype(np.intp)
    return np.ascontiguousarray(runs[np.arange(COLUMNS) // STEP, starts].T)
