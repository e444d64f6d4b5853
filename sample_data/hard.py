"""What makes a cohort hard: faint lesions, mimics, shadows, motion and a reader's mistakes."""

from dataclasses import replace

import numpy as np

from .plan import (
    CLASSES,
    COLUMNS,
    HIGH_RISK,
    Lesion,
    Region,
    Shadow,
    VolumePlan,
    random_range,
)

_PLAN, _LABELS = 100, 101  # Random streams of their own, so the anatomy stays the same.
_LESION_STRENGTH, _NARROWEST_LESION = (0.3, 0.45, 1.0), 230
_MIMIC_RATE, _MIMIC_STRENGTH = 0.5, (0.35, 0.95)
_SHADOWS_PER_VOLUME = 1.0
_MOTION_RATE, _MOTION_ROWS = 0.4, (4, 16)
_WRONG_FRAME_RATE = 0.05


def harden(volume: VolumePlan) -> VolumePlan:
    """Return a harder version of a planned volume, with the same pathology."""
    rng = np.random.default_rng((*volume.entropy, _PLAN))
    lesion = volume.lesion
    if lesion and lesion.tissue in HIGH_RISK:
        lesion = Lesion(
            lesion.tissue, _shrink(rng, lesion.region), rng.triangular(*_LESION_STRENGTH)
        )
    mimic = None
    if rng.random() < _MIMIC_RATE:
        region = _random_region(rng, volume.frames, 250, 900)
        tissue = "LSIL" if rng.random() < 0.5 else "inflamed"
        mimic = Lesion(tissue, region, rng.uniform(*_MIMIC_STRENGTH))
    shadows = tuple(
        Shadow(_random_region(rng, volume.frames, 30, 170), rng.uniform(0.4, 0.9))
        for _ in range(rng.poisson(_SHADOWS_PER_VOLUME))
    )
    motion = rng.uniform(*_MOTION_ROWS) if rng.random() < _MOTION_RATE else 0
    return replace(volume, lesion=lesion, mimic=mimic, shadows=shadows, motion=motion)


def with_mistakes(volume: VolumePlan, labels: list[list[str]]) -> list[list[str]]:
    """Return a reader's labels: in a few frames, all patches of one class get another class."""
    rng, read = np.random.default_rng((*volume.entropy, _LABELS)), []
    for frame in labels:
        mistaken = str(rng.choice(frame)) if rng.random() < _WRONG_FRAME_RATE else None
        other = str(rng.choice([name for name in CLASSES if name != mistaken]))
        read.append([other if name == mistaken and name in CLASSES else name for name in frame])
    return read


def _shrink(rng: np.random.Generator, region: Region) -> Region:
    width = rng.uniform(_NARROWEST_LESION, region.right - region.left)
    left = rng.uniform(region.left, region.right - width)
    count = len(region.frames)
    kept = random_range(rng, count, int(rng.integers(min(count, 3), count + 1)))
    return Region(region.frames[kept.start : kept.stop], left, left + width)


def _random_region(rng: np.random.Generator, frames: int, narrowest: int, widest: int) -> Region:
    width = rng.uniform(narrowest, widest)
    left = rng.uniform(0, COLUMNS - width)
    span = random_range(rng, frames, max(1, round(frames * rng.uniform(0.4, 1))))
    return Region(span, left, left + width)
