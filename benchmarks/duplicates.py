"""Measures how well altered copies of scans are found, and what the search costs.

`duplicates.py synthetic SEED` and `duplicates.py real TABLE... [--split S]` import scans and
altered copies of them into a study. They count the copies that the study finds, and those that a
model file would find. `duplicates.py scale` times imports as a study grows to 100,000 frames.
"""

import argparse
import csv
import io
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil
import tifffile
from PIL import Image

import octcadx
from octcadx.imaging.fingerprints import fingerprints_of, matches_signs, signs_of
from sample_data.plan import plan_patient
from sample_data.render import render
from sample_data.speckle import add_speckle


def as_bytes(frame: np.ndarray) -> np.ndarray:
    return np.rint(frame).clip(0, 255).astype(np.uint8)


def gamma(frame: np.ndarray, power: float) -> np.ndarray:
    return as_bytes(255 * (frame / 255) ** power)


def window(frame: np.ndarray, low: float, high: float) -> np.ndarray:
    return as_bytes((frame.astype(float) - low) * 255 / (high - low))


def jpeg(frame: np.ndarray, quality: int) -> np.ndarray:
    Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(file))


def resized(frame: np.ndarray, scale: float, how: str = "BILINEAR") -> np.ndarray:
    size = round(frame.shape[1] * scale), round(frame.shape[0] * scale)
    return np.array(Image.fromarray(frame).resize(size, Image.Resampling[how]))


ALTERATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gain 0.9": lambda f: as_bytes(f * 0.9),
    "gamma 1.1": lambda f: gamma(f, 1.1),
    "gamma 0.5": lambda f: gamma(f, 0.5),
    "window 20-200": lambda f: window(f, 20, 200),
    "window 50-150": lambda f: window(f, 50, 150),
    "16 bits": lambda f: (
        f * np.uint16(256) + np.random.default_rng(0).integers(0, 256, f.shape, "u2")
    ),
    "JPEG 75": lambda f: jpeg(f, 75),
    "JPEG 30": lambda f: jpeg(f, 30),
    "half size": lambda f: resized(f, 0.5),
    "half size, nearest": lambda f: resized(f, 0.5, "NEAREST"),
    "1.5 times the size": lambda f: resized(f, 1.5, "BICUBIC"),
    "224 x 224": lambda f: np.array(Image.fromarray(f).resize((224, 224))),
    "gamma, window, half size, JPEG": lambda f: jpeg(
        resized(window(gamma(f, 1.1), 20, 200), 0.5), 75
    ),
    "cropped by 5%": lambda f: f[:, f.shape[1] // 20 :],
}


def synthetic(seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Three neighbouring sectors of each patient, a rescan, and the same anatomy in new speckle."""
    for patient in range(40):
        sectors = plan_patient(seed, patient, 3, 2)
        again = replace(sectors[0], entropy=(seed, patient))
        for number, volume in enumerate([*sectors, again]):
            yield f"{patient}-{number}", np.stack([frame.pixels for frame in render(volume)])

        def other_speckle(rng: np.random.Generator, levels: np.ndarray) -> np.ndarray:
            add_speckle(rng, levels)  # so that the next frame's anatomy stays the same
            return add_speckle(rng.spawn(1)[0], levels)

        with patch("sample_data.render.add_speckle", other_speckle):
            yield f"{patient}-still", np.stack([frame.pixels for frame in render(sectors[0])])


def real(tables: list[Path], split: str | None) -> Iterator[tuple[str, np.ndarray]]:
    for table in tables:
        with table.open(encoding="utf-8") as lines:
            for row in csv.DictReader(lines):
                if split is None or row.get("split", split) == split:
                    frames = octcadx.read_volume(table.parent / row["path"]).frames
                    yield f"{table.parent.name}/{row['path']}", as_bytes(frames)


def add(study: octcadx.Study, frames: np.ndarray) -> int:
    file = study.folder / "scan.tif"
    tifffile.imwrite(file, frames, photometric="minisblack")
    return octcadx.import_scans(study, file).scans[0]


def accuracy(scans: list[tuple[str, np.ndarray]], folder: Path) -> None:
    study = octcadx.Study.create(folder)
    study.database.keeps_backups = False
    numbers = [add(study, frames) for _, frames in scans]
    names = dict(zip(numbers, (name for name, _ in scans), strict=True))
    originals = {n: frames for n, (_, frames) in zip(numbers, scans, strict=True)}
    print(f"{len(scans)} files, {len(names)} different scans. Pairs found among them:")
    pairs = [(one, other) for one, other in study.frame_hashes.duplicate_pairs() if one < other]
    for one, other in pairs:
        print(f"  {names[one]}, {names[other]}")
    signs = {n: b"".join(signs_of(fingerprints_of(frames))) for n, frames in originals.items()}
    print(f"Scans with no fingerprint: {sum(not one for one in signs.values())}")
    unaltered = study.database.file.read_bytes()
    print("alteration | found in a study | false | found by a model file | false")
    for name, alter in ALTERATIONS.items():
        study.database.file.write_bytes(unaltered)
        source, found, false = {n: n for n in names}, 0, 0
        for number, frames in originals.items():
            altered = np.stack([alter(frame) for frame in frames])
            source[add(study, altered)] = number
            related = {number}.union(*(pair for pair in pairs if number in pair))
            others = b"".join(one for n, one in signs.items() if n not in related)
            fingerprints = fingerprints_of(altered)
            found += matches_signs(fingerprints, signs[number]).any()
            false += matches_signs(fingerprints, others).any()
        linked = [
            (source[one], source[other])
            for one, other in study.frame_hashes.duplicate_pairs()
            if one < other
        ]
        hits = len({one for one, other in linked if one == other})
        wrong = sum(
            one != other and tuple(sorted((one, other))) not in pairs for one, other in linked
        )
        print(f"{name} | {hits} | {wrong} | {found} | {false}", flush=True)


def scale(folder: Path) -> None:
    """Time imports of volumes with 10 small frames, so that the search dominates the reading."""
    study, rng = octcadx.Study.create(folder / "study"), np.random.default_rng(0)

    def seconds_for(count: int) -> float:
        with TemporaryDirectory(dir=folder) as scans:
            for n in range(count):
                frames = rng.integers(0, 256, (10, 100, 100), np.uint8)
                tifffile.imwrite(Path(scans, f"{n}.tif"), frames, photometric="minisblack")
            started = time.process_time()
            octcadx.import_scans(study, scans)
            return time.process_time() - started

    print(
        "frames | CPU s for 20,000 | CPU ms for one more scan | MB in memory | MB on disk | pairs"
    )
    for step in range(1, 6):
        many, one = seconds_for(2000), np.median([seconds_for(1) for _ in range(5)])
        sizes = psutil.Process().memory_info().rss, study.database.file.stat().st_size
        row = (
            20_000 * step,
            many,
            1000 * one,
            *np.divide(sizes, 1e6),
            len(study.frame_hashes.duplicate_pairs()) / 2,
        )
        print(" | ".join(f"{value:,.0f}" for value in row), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("synthetic", "real", "scale"))
    parser.add_argument("given", nargs="*")
    parser.add_argument("--split", choices=("train", "test"))
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if options.kind == "scale":
            scale(Path(scratch))
        elif options.kind == "real":
            accuracy(list(real(list(map(Path, options.given)), options.split)), Path(scratch))
        else:
            accuracy(list(synthetic(int(*options.given))), Path(scratch))
