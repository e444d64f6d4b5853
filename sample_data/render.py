"""Drawing the frames of a planned volume, each with its ground truth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .fields import ACROSS, DEPTH, STEP, BoolArray, ByteImage, Floats, RandomField, blend, ramp
from .plan import CLASSES, COLUMNS, HIGH_RISK, ROWS, Lesion, PatientTraits, Region, VolumePlan
from .probe import Probe, place_below_surface
from .speckle import add_speckle
from .tissue import CancerTissue, Cyst, EctropionTissue, HsilTissue, InflammationTissue

WINDOW, STRIDE = 600, 100
MIN_LESION_COLUMNS = 150  # A window with this many columns of a lesion has its class.

_BORDER = 45  # Half the width over which a lesion fades into benign tissue.
_VISIBLE_LEVEL = 25  # A lesion's mask ends at the depth where its signal sinks below this.


@dataclass(frozen=True)
class RenderedFrame:
    """One frame's pixels, its lesion mask, and the label of each of its patches."""

    pixels: ByteImage
    mask: ByteImage
    patch_labels: list[str]


def render(volume: VolumePlan) -> Iterator[RenderedFrame]:
    """Yield one frame at a time, so that memory use does not grow with their number."""
    rng = np.random.default_rng(volume.entropy)
    probe = Probe(rng, volume.traits)
    benign = (EctropionTissue if volume.benign == "EP" else InflammationTissue)(rng, volume.traits)
    lesion = _LesionPainter(rng, volume.lesion, volume.traits) if volume.lesion else None
    for frame in range(volume.frames):
        tissue, surface = benign.draw(frame), probe.surface(frame)
        contact = _contact(volume.lost_contact, frame)
        mask = np.zeros((ROWS, COLUMNS), np.uint8)
        if lesion and frame in lesion.frames:
            tissue, inside = lesion.paint(frame, tissue)
            inside &= contact >= 0.5
            mask = place_below_surface(surface, inside * np.uint8(CLASSES.index(volume.label)), 0)
        pixels = add_speckle(rng, probe.image(frame, tissue * contact, surface))
        labels = label_patches(volume, mask.max(axis=0) > 0, np.repeat(contact < 0.5, STEP))
        yield RenderedFrame(pixels, mask, labels)


def label_patches(
    volume: VolumePlan, lesion_columns: BoolArray, lost_columns: BoolArray
) -> list[str]:
    """Return the label of each window of a frame, from what that frame shows."""
    labels = []
    for left in range(0, COLUMNS - WINDOW + 1, STRIDE):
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
        self._tissue: Cyst | HsilTissue | CancerTissue
        if lesion.tissue == "CY":
            self._tissue = Cyst(rng, traits)
        else:
            self._tissue = (HsilTissue if lesion.tissue == "HSIL" else CancerTissue)(rng, traits)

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


def _contact(lost: Region | None, frame: int) -> Floats:
    """Return 1 in the columns where the probe touches tissue, and 0 where it has lifted off."""
    if lost is None or frame not in lost.frames:
        return np.ones_like(ACROSS)
    return ramp(np.minimum(ACROSS - lost.left, lost.right - ACROSS), 30, -30)
