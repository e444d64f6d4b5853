"""The mean grey level of each kind of tissue, by depth and column, before speckle."""

import math

import numpy as np

from .fields import ACROSS, DEPTH, STEP, Floats, RandomField, blend, bump, ramp
from .plan import COLUMNS, PatientTraits


class InflammationTissue:
    """MI tissue has epithelium, a thin dark basement membrane, and stroma with dark pockets."""

    def __init__(self, rng: np.random.Generator, traits: PatientTraits) -> None:
        self._traits = traits
        self._top_level = rng.uniform(123, 133)
        self._swell, self._ridges = RandomField(rng, 110), RandomField(rng, 16)
        self._pockets, self._fibres = RandomField(rng, 15, 7), RandomField(rng, 9, 3)
        self._clouds = RandomField(rng, 45, 22)

    def draw(self, frame: int) -> Floats:
        membrane = self._traits.epithelium + 9 * self._swell.at(frame) + 3 * self._ridges.at(frame)
        below = DEPTH - membrane
        fibres = self._fibres.at(frame)
        epithelium = blend(self._top_level, 90, DEPTH / membrane) + 2.5 * fibres
        epithelium += 3.5 * self._clouds.at(frame)
        stroma = (82 + 8 * fibres) * (1 - 0.65 * ramp(self._pockets.at(frame), 0.6, 1.8))
        stroma *= ramp(below, self._traits.stroma + 130, 0)
        return blend(epithelium, stroma, ramp(below, -4, 4)) * (1 - 0.5 * bump(below, 11))


class EctropionTissue:
    """EP tissue has no layers, but tiers of rounded papillae with bright edges and dark clefts."""

    def __init__(self, rng: np.random.Generator, traits: PatientTraits) -> None:
        self._reach = traits.epithelium + traits.stroma
        self._outline, self._mottle = RandomField(rng, 12, 15), RandomField(rng, 8, 6)
        self._papillae: list[tuple[float, float, float, float, float]] = []
        size = rng.uniform(40, 62)
        for tier in (1, 0):  # The deeper tier first: the upper one covers it.
            column = rng.uniform(-100, -40)
            while column < COLUMNS + 40:
                half_width = size * rng.uniform(0.65, 1.4)
                half_height = rng.uniform(60, 115) - 20 * tier
                depth = half_height + rng.uniform(-22, 12) + tier * rng.uniform(120, 190)
                column += half_width
                self._papillae.append((column, depth, half_width, half_height, rng.uniform(0, 7)))
                column += half_width + rng.uniform(-16, 4 + 110 * tier)

    def draw(self, frame: int) -> Floats:
        outline, mottle = self._outline.at(frame), self._mottle.at(frame)
        image = (32 + 68 * ramp(DEPTH + 18 * outline, 20, 160)) * (1 + 0.1 * mottle)
        focus = ramp(DEPTH, 380, 20)  # Scattering washes out the deeper edges.
        for column, depth, half_width, half_height, phase in self._papillae:
            column += 12 * math.sin(phase + 0.3 * frame)
            rows, columns = _near(depth, 1.5 * half_height), _near(column, 1.5 * half_width)
            down = (DEPTH[rows] - depth) / half_height
            across = (ACROSS[columns] - column) / half_width + 0.2 * math.sin(3 * phase) * down
            radius = np.sqrt(down**2 + across**2) + 0.085 * outline[rows, columns]
            # Light meets the top of a papilla first, and its root merges with the stroma.
            lit = ramp(down, 1.3, -0.5) * focus[rows] * (1 + 0.2 * mottle[rows, columns])
            body = 103 + 8 * mottle[rows, columns] + 62 * lit * bump(radius - 0.84, 0.28)
            cleft = 1 - 0.6 * lit * bump(radius - 1.06, 0.14)
            inside = ramp(radius, 1.07, 0.9) * ramp(down, 1.0, 0.4)
            image[rows, columns] = blend(image[rows, columns] * cleft, body, inside)
        return image * ramp(DEPTH, self._reach + 130, 100)


class HsilTissue:
    """HSIL tissue has no basement membrane, a fast decay, and bright tapering streaks."""

    def __init__(self, rng: np.random.Generator, traits: PatientTraits) -> None:
        self._reach = traits.epithelium * rng.uniform(0.72, 0.92)
        self._top_level = rng.uniform(142, 166)
        self._icicles = RandomField(rng, rng.uniform(6, 10), 110)
        self._swell, self._mottle = RandomField(rng, 60), RandomField(rng, 6, 7)

    def draw(self, frame: int) -> Floats:
        depth = DEPTH / (self._reach * (1 + 0.08 * self._swell.at(frame)))
        mottle = self._mottle.at(frame)
        # The threshold rises with depth, which narrows each icicle to a point.
        icicle = ramp(self._icicles.at(frame) + 0.15 * mottle - 1.3 * depth, -1.5, 0.5)
        between = np.exp(-0.95 * depth * np.sqrt(depth))
        along = 1.1 * np.exp(-0.36 * depth * depth)
        return blend(between, along, icicle) * (self._top_level + 5 * mottle)


class LsilTissue:
    """LSIL has the bright top and the streaks of HSIL, but it keeps its layers."""

    def __init__(self, rng: np.random.Generator, traits: PatientTraits) -> None:
        self._layers, self._dysplasia = InflammationTissue(rng, traits), HsilTissue(rng, traits)
        self._epithelium = traits.epithelium

    def draw(self, frame: int) -> Floats:
        upper = 0.75 * ramp(DEPTH, self._epithelium, 0.3 * self._epithelium)
        return blend(self._layers.draw(frame), self._dysplasia.draw(frame), upper)


class InflamedTissue:
    """Severe inflammation hides the basement membrane, as HSIL does, but it has no icicles."""

    def __init__(self, rng: np.random.Generator, traits: PatientTraits) -> None:
        self._reach = traits.epithelium * rng.uniform(1.15, 1.5)
        self._top_level = rng.uniform(128, 150)
        self._vessels = RandomField(rng, 9, 35)

    def draw(self, frame: int) -> Floats:
        decay = np.exp(-((DEPTH / self._reach) ** 2))
        image: Floats = self._top_level * decay * (1 + 0.07 * self._vessels.at(frame))
        return image


class CancerTissue:
    """CC tissue has an even faster decay, and irregular dark nests with brighter seams."""

    def __init__(self, rng: np.random.Generator, traits: PatientTraits) -> None:
        self._reach = traits.epithelium * rng.uniform(0.66, 0.74)
        self._top_level = rng.uniform(158, 182)
        self._darkness = rng.uniform(0.3, 0.55)
        self._nests = RandomField(rng, rng.uniform(14, 21), 13)
        self._swell, self._mottle = RandomField(rng, 35), RandomField(rng, 5, 4)

    def draw(self, frame: int) -> Floats:
        depth = DEPTH / (self._reach * (1 + 0.09 * self._swell.at(frame)))
        mottle = self._mottle.at(frame)
        nests = self._nests.at(frame) + 0.2 * mottle
        pattern = 0.22 * bump(nests - 0.1, 0.5) - self._darkness * ramp(nests, 0.15, 1.1)
        decay = np.exp(-depth * np.sqrt(depth))
        image: Floats = (self._top_level + 8 * mottle) * decay * (1 + pattern * ramp(DEPTH, 0, 35))
        return image


class Cyst:
    """A cyst (CY) is a dark oval under the epithelium, with a bright wall."""

    def __init__(self, rng: np.random.Generator, traits: PatientTraits) -> None:
        self._roof = traits.epithelium * rng.uniform(0.8, 1.0)
        self._roundness = rng.uniform(0.3, 0.42)
        self._outline = RandomField(rng, 40, 45)

    def radius(self, frame: int, left: float, right: float) -> Floats:
        """Return each pixel's normalised distance from the centre, which is below 1 in the cyst."""
        half_width = (right - left) / 2
        half_height = self._roundness * half_width
        down = (DEPTH - self._roof - half_height + 7 * self._outline.at(frame)) / half_height
        radius: Floats = np.sqrt(down**2 + ((ACROSS - left) / half_width - 1) ** 2)
        return radius

    @staticmethod
    def carve(layers: Floats, radius: Floats, strength: float) -> Floats:
        # Clear fluid weakens the light little, so that the floor shows even where stroma is dim.
        wall = blend(layers, 115 * ramp(DEPTH, 750, 150), 0.65 * bump(radius - 1.06, 0.2))
        return blend(wall, 14 + 60 * (1 - strength), ramp(radius, 1.04, 0.92))


def _near(centre: float, reach: float) -> slice:
    return slice(max(0, int((centre - reach) / STEP)), max(0, int((centre + reach) / STEP)))
