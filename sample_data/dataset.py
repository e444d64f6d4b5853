"""The simulator's entry points, which write a cohort with its ground truth or a single example."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from .files import PATCHES, TABLE, TRUE_PATCHES, remove_own_tables, write_tables, write_volume
from .hard import harden, with_mistakes
from .plan import CLASSES, CLOCK_POSITIONS, VolumePlan, plan_patient, plan_sample
from .scanner import Scanner, numbered_scanner

_MAX_THREADS = 4  # Each thread holds one frame's arrays; more would mostly wait for the GIL.


def simulate(
    folder: Path,
    patients: int = 20,
    seed: int = 0,
    *,
    volumes: int = 3,
    frames: int = 10,
    hard: bool = False,
    device: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Write synthetic scans, masks and labels into `folder`, and return its table.csv.

    Each patient is scanned at `volumes` neighbouring clock positions. `hard` makes the lesions
    faint and small, and adds mimics, shadows, motion and wrong labels. A `device` above 0 is
    another scanner. `progress(done, total)`
    is called on the calling thread after each volume, and may raise to stop the run.
    """
    patients, seed = _whole_number("patients", patients, 1), _whole_number("seed", seed, 0)
    volumes = _whole_number("volumes", volumes, 1, CLOCK_POSITIONS)
    frames = _whole_number("frames", frames, 1)
    scanner = numbered_scanner(_whole_number("device", device, 0))
    folder = _folder(folder)
    remove_own_tables(folder)
    planned = [v for index in range(patients) for v in plan_patient(seed, index, volumes, frames)]
    planned = list(map(harden, planned)) if hard else planned

    def write(volume: VolumePlan) -> list[list[str]]:
        masks = folder / "masks" / f"{volume.name}.npz"
        return write_volume(volume, scanner, folder / _scan_path(volume), masks)

    table: list[tuple[object, ...]] = [("path", "patient", "label", "clock", "site")]
    patches: list[tuple[object, ...]] = [("path", "frame", "patch", "label")]
    true_patches = patches.copy()
    pool = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))
    try:
        written = zip(planned, pool.map(write, planned), strict=True)
        for done, (volume, labels) in enumerate(written, start=1):
            path = _scan_path(volume)
            table.append((path, volume.patient, volume.label, volume.clock, "synthetic"))
            true_patches += _patch_rows(path, labels)
            patches += _patch_rows(path, with_mistakes(volume, labels) if hard else labels)
            if progress:
                progress(done, len(planned))
    finally:
        pool.shutdown(cancel_futures=True)  # An interruption waits only for the volumes under way.
    tables = {TABLE: table, PATCHES: patches}
    write_tables(folder, tables | {TRUE_PATCHES: true_patches} if hard else tables)
    return folder / TABLE


def write_sample(folder: Path, tissue: str, seed: int = 0) -> Path:
    """Write one synthetic 10-frame volume whose pathology is `tissue`, and return its path."""
    if tissue not in CLASSES:
        raise ValueError(f"tissue must be one of {', '.join(CLASSES)}, not {tissue!r}.")
    volume = plan_sample(tissue, _whole_number("seed", seed, 0))
    scan = _folder(folder) / f"{volume.name}.tiff"
    write_volume(volume, Scanner(), scan)
    return scan


def _patch_rows(path: str, labels: list[list[str]]) -> list[tuple[object, ...]]:
    return [
        (path, frame, patch, label)
        for frame, row in enumerate(labels)
        for patch, label in enumerate(row)
    ]


def _scan_path(volume: VolumePlan) -> str:
    return f"scans/{volume.name}.tiff"


def _folder(folder: Path) -> Path:
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder.")
    return folder


def _whole_number(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        number = int(value)
        if number >= minimum and (maximum is None or number <= maximum):
            return number
    allowed = f"of {minimum} or more" if maximum is None else f"from {minimum} to {maximum}"
    raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}.")
