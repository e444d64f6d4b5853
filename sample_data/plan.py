"""The plan of each synthetic patient: which lesions there are, and where. It draws no pixels."""

from dataclasses import dataclass, replace

import numpy as np

CLASSES = ("MI", "EP", "CY", "HSIL", "CC")
HIGH_RISK = ("HSIL", "CC")
ROWS, COLUMNS = 761, 1200
CLOCK_POSITIONS = 12

UNREADABLE_RATE = 1 / 25
PARTLY_LOST_RATE = 0.1
_WIDEST_LESION = 4  # In clock positions.

# Separate random streams, so that a patient's traits give no hint of the class.
_ORDER, _TRAITS, _FINDINGS, _PIXELS, _SAMPLE = range(5)


@dataclass(frozen=True)
class PatientTraits:
    """The features of a patient's scans that do not depend on the class. Lengths are in pixels."""

    gain: float
    epithelium: float
    stroma: float
    surface_row: float
    tilt: float
    couplant: float  # The thickness of the band, or 0 where the sheath shows instead.


@dataclass(frozen=True)
class Region:
    """A range of columns in a range of neighbouring frames."""

    frames: range
    left: float
    right: float


@dataclass(frozen=True)
class Lesion:
    """A cyst or a high-risk lesion. A strength below 1 lets the benign tissue show through."""

    tissue: str
    region: Region
    strength: float


@dataclass(frozen=True)
class Shadow:
    """Blood or mucus on the surface, which takes this fraction of the light from the tissue."""

    region: Region
    darkness: float


@dataclass(frozen=True)
class VolumePlan:
    """Everything that is needed to draw one volume."""

    patient: str
    clock: int
    frames: int
    traits: PatientTraits
    benign: str
    lesion: Lesion | None
    lost_contact: Region | None
    entropy: tuple[int, ...]
    mimic: Lesion | None = None
    """Low-risk tissue that resembles HSIL. It is labelled as the benign tissue around it."""
    shadows: tuple[Shadow, ...] = ()
    motion: float = 0
    """The SD, in rows, by which the patient's movement shifts the columns."""

    @property
    def name(self) -> str:
        return f"{self.patient}_circle_2.0x2.5_C{self.clock:02d}_S{self.clock:02d}"

    @property
    def label(self) -> str:
        return self.lesion.tissue if self.lesion else self.benign


def plan_patient(seed: int, index: int, volumes: int, frames: int) -> list[VolumePlan]:
    """Plan one patient's volumes. The plan does not depend on any other patient."""
    order = np.random.default_rng((seed, _ORDER)).permutation(len(CLASSES))
    tissue = CLASSES[order[index % len(CLASSES)]]
    traits = _random_traits(np.random.default_rng((seed, _TRAITS, index)))
    rng = np.random.default_rng((seed, _FINDINGS, index))
    patient = f"M{seed:04d}_2024_P{index + 1:07d}"
    first_clock = int(rng.integers(CLOCK_POSITIONS))
    reach = min(volumes, _WIDEST_LESION) * rng.uniform(0.67, 1.0)
    affected = random_range(rng, volumes, max(1, round(reach)))
    # Some high-risk lesions lie in ectropion, or papillae alone would prove a volume harmless.
    around = "EP" if tissue in HIGH_RISK and rng.random() < 0.3 else "MI"

    planned = []
    for position in range(volumes):
        here = tissue if position in affected else around
        lost = _lost_edge(rng, frames, 120, 400) if rng.random() < PARTLY_LOST_RATE else None
        lesion = _lesion(rng, here, frames, lost)
        clock = (first_clock + position) % CLOCK_POSITIONS + 1
        benign = around if lesion else here
        entropy = (seed, _PIXELS, index, position)
        planned.append(VolumePlan(patient, clock, frames, traits, benign, lesion, lost, entropy))

    spare = [p for p in range(volumes) if tissue == "MI" or list(affected) != [p]]
    if spare and rng.random() < UNREADABLE_RATE * volumes:
        position = int(rng.choice(spare))
        lost = replace(_lost_edge(rng, frames, 850, 1400), frames=range(frames))
        planned[position] = replace(planned[position], lost_contact=lost)
    return planned


def plan_sample(tissue: str, seed: int) -> VolumePlan:
    """Plan a clear example of one class, with the probe in good contact."""
    index, frames = CLASSES.index(tissue), 10
    rng = np.random.default_rng((seed, _SAMPLE, index))
    lesion = _lesion(rng, tissue, frames, None)
    return VolumePlan(
        patient=f"M{seed:04d}_2024_P{9_000_001 + index}",
        clock=CLOCK_POSITIONS,
        frames=frames,
        traits=replace(_random_traits(rng), gain=1.0),
        benign="MI" if lesion else tissue,
        # A viewer opens on the first frame or on a middle one: both show the lesion.
        lesion=lesion and Lesion(tissue, replace(lesion.region, frames=range(8)), 1.0),
        lost_contact=None,
        entropy=(seed, _SAMPLE, index, 1),
    )


def _random_traits(rng: np.random.Generator) -> PatientTraits:
    return PatientTraits(
        gain=rng.uniform(0.78, 1.2),
        epithelium=rng.uniform(220, 280),
        stroma=rng.uniform(50, 210),
        surface_row=rng.uniform(150, 210),
        tilt=rng.uniform(-0.06, 0.06),
        couplant=rng.uniform(50, 65) if rng.random() < 0.5 else 0.0,
    )


def random_range(rng: np.random.Generator, total: int, length: int) -> range:
    start = int(rng.integers(total - length + 1))
    return range(start, start + length)


def _lost_edge(rng: np.random.Generator, frames: int, min_width: int, max_width: int) -> Region:
    """The probe lifts off at one side. The region overhangs the frame, so no rim is left."""
    span = random_range(rng, frames, max(1, round(frames * rng.uniform(0.3, 1.0))))
    width = rng.uniform(min_width, max_width)
    if rng.random() < 0.5:
        return Region(span, -COLUMNS, width)
    return Region(span, COLUMNS - width, 2 * COLUMNS)


def _lesion(
    rng: np.random.Generator, tissue: str, frames: int, lost: Region | None
) -> Lesion | None:
    if tissue in ("MI", "EP"):
        return None
    left, right = 0.0, float(COLUMNS)
    if lost:  # Keep the lesion out of the region that has lost contact.
        left, right = (lost.right, right) if lost.left < 0 else (left, lost.left)
    width = rng.uniform(380, 620) if tissue == "CY" else rng.uniform(480, 950)
    width = min(width, right - left)
    start = rng.uniform(left, max(left, right - width))
    span = random_range(rng, frames, max(min(frames, 4), round(frames * rng.uniform(0.45, 0.85))))
    return Lesion(tissue, Region(span, start, start + width), rng.triangular(0.55, 1.0, 1.0))
