"""Drawing the frames of a planned volume, each with its ground truth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .fields import ACROSS, DEPTH, BoolArray, ByteImage, Floats, RandomField, blend, ramp
from .plan import (
    CLASSES,
    COLUMNS,
    HIGH_RISK,
    ROWS,
    Lesion,
    PatientTraits,
    Region,
    Shadow,
    VolumePlan,
)
from .probe import Probe, place_below_surface
from .scanner import Scanner
from .speckle import add_speckle
from .tissue import (
    CancerTissue,
    Cyst,
    EctropionTissue,
    HsilTissue,
    InflamedTissue,
    InflammationTissue,
    LsilTissue,
)

WINDOW, STRIDE = 600, 100
MIN_LESION_COLUMNS = 150  # A window with this many columns of a lesion has its class.

_BORDER = 45  # Half the width over which a lesion fades into benign tissue.
_VISIBLE_LEVEL = 25  # A lesion's mask ends at the depth where its signal sinks below this.
_SHADOW_EDGE = 12
_Solid = HsilTissue | CancerTissue | LsilTissue | InflamedTissue
_LESIONS: dict[str, type[Cyst | _Solid]] = {
    "CY": Cyst,
    "HSIL": HsilTissue,
    "CC": CancerTissue,
    "LSIL": LsilTissue,
    "inflamed": InflamedTissue,
}


@dataclass(frozen=True)
class RenderedFrame:
    """One frame's pixels, its lesion mask, and the label of each of its patches."""

    pixels: ByteImage
    mask: ByteImage
    patch_labels: list[str]


def render(volume: VolumePlan, scanner: Scanner = Scanner()) -> Iterator[RenderedFrame]:  # noqa: B008
    """Yield one frame at a time, so that memory use does not grow with their number."""
    rng = np.random.default_rng(volume.entropy)
    probe = Probe(rng, volume.traits, volume.motion)
    benign = (EctropionTissue if volume.benign == "EP" else InflammationTissue)(rng, volume.traits)
    lesion = _LesionPainter(rng, volume.lesion, volume.traits) if volume.lesion else None
    mimic = _LesionPainter(rng, volume.mimic, volume.traits) if volume.mimic else None
    for frame in range(volume.frames):
        tissue, surface = benign.draw(frame), probe.surface(frame)
        contact = _contact(volume.lost_contact, frame)
        mask = np.zeros((ROWS, COLUMNS), np.uint8)
        if mimic and frame in mimic.frames:
            tissue = mimic.paint(frame, tissue)[0]
        if lesion and frame in lesion.frames:
            tissue, inside = lesion.paint(frame, tissue)
            inside &= contact >= 0.5
            mask = place_below_surface(surface, inside * np.uint8(CLASSES.index(volume.label)), 0)
        levels = probe.image(frame, tissue * (contact * _light(volume.shadows, frame)), surface)
        pixels = scanner.display(rng, add_speckle(rng, scanner.sample(levels, smooth=True)))
        mask = scanner.sample(mask)
        lost = contact[np.arange(mask.shape[1]) * len(contact) // mask.shape[1]] < 0.5
        yield RenderedFrame(pixels, mask, label_patches(volume, mask.max(axis=0) > 0, lost))


def label_patches(
    volume: VolumePlan, lesion_columns: BoolArray, lost_columns: BoolArray
) -> list[str]:
    """Return the label of each window of a frame, from what that frame shows."""
    last = len(lesion_columns) - WINDOW
    labels = []
    for left in (*range(0, last, STRIDE), last):
        lesion = np.count_nonzero(lesion_columns[left : left + WINDOW])
        if lesion >= MIN_LESION_COLUMNS:
            labels.append(volume.label)
        elif np.count_nonzero(lost_columns[left : left + WINDOW]) > WINDOW / 2:
            labels.append("unusable")
        elif lesion and volume.label in HIGH_RISK:
            labels.append("unsure")
        else:
            labels.append(volume.benign)
    return labels


class _LesionPainter:
    def __init__(self, rng: np.random.Generator, lesion: Lesion, traits: PatientTraits) -> None:
        self.frames = lesion.region.frames
        self._lesion = lesion
        self._ragged = RandomField(rng, 40, 35)
        self._tissue = _LESIONS[lesion.tissue](rng, traits)

    def paint(self, frame: int, benign: Floats) -> tuple[Floats, BoolArray]:
        """Return the tissue with the lesion drawn in, and the lesion's mask."""
        left, right = _extent(self._lesion.region, frame)
        if isinstance(self._tissue, Cyst):
            radius = self._tissue.radius(frame, left, right)
            return Cyst.carve(benign, radius, self._lesion.strength), radius < 1
        lesion = self._tissue.draw(frame)
        inward = np.minimum(ACROSS - left, right - ACROSS) + 7 * self._ragged.at(frame)
        fraction = self._lesion.strength * ramp(inward, -_BORDER, _BORDER)
        # Dark nests belong to the lesion: it reaches down to the last signal in each column.
        floor = np.max(DEPTH * (lesion > _VISIBLE_LEVEL), axis=0)
        return blend(benign, lesion, fraction), (inward > 0) & (floor >= DEPTH)


def _extent(region: Region, frame: int) -> tuple[float, float]:
    """Return a lesion's edges. In its first and last frames it has about 70% of its full width."""
    from_middle = 2 * (frame - region.frames.start + 0.5) / len(region.frames) - 1
    fraction = 0.66 + 0.34 * math.cos(from_middle * math.pi / 2)
    margin = (1 - fraction) * (region.right - region.left) / 2
    return region.left + margin, region.right - margin


def _light(shadows: tuple[Shadow, ...], frame: int) -> Floats:
    """Return the fraction of the light that reaches the tissue in each column."""
    light = np.ones_like(ACROSS)
    for shadow in shadows:
        if frame in shadow.region.frames:
            inward = np.minimum(ACROSS - shadow.region.left, shadow.region.right - ACROSS)
            light *= 1 - shadow.darkness * ramp(inward, -_SHADOW_EDGE, _SHADOW_EDGE)
    return light


def _contact(lost: Region | None, frame: int) -> Floats:
    """Return 1 in the columns where the probe touches tissue, and 0 where it has lifted off."""
    if lost is None or frame not in lost.frames:
        return np.ones_like(ACROSS)
    return ramp(np.minimum(ACROSS - lost.left, lost.right - ACROSS), 30, -30)
