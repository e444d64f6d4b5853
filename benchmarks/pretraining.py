"""Compares the test accuracy of the same network and labels, with and without pre-training.

Run `pretraining.py retina TABLE` or `pretraining.py synthetic`, with `--start published|random`.
"""

import argparse
import csv
import random
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import octcadx
from octcadx.study.labels import Label
from sample_data import simulate

COMPARED_METHODS = ("ctl", "outpainting")
# Small, so that the whole table takes under an hour on two cores.
SIZE = 128
TILES_FOR_FINE_TUNING = 960


def retina(folder: Path, table: Path) -> octcadx.Study:
    classes = sorted({row["label"] for row in csv.DictReader(table.read_text().splitlines())})
    settings = octcadx.Settings(classes=classes, high_risk=("CNV", "DME"), ready_cut=True)
    study = octcadx.Study.create(folder, settings)
    octcadx.import_table(study, table)
    return study


def synthetic(folder: Path) -> octcadx.Study:
    table = simulate(folder / "scans", patients=100, seed=31, volumes=1, frames=3)
    study = octcadx.Study.create(folder)
    octcadx.import_table(study, table)
    octcadx.import_patch_labels(study, table.with_name("patches.csv"))
    return study


def keep_only(study: octcadx.Study, pool: list[Label], count: int, seed: int) -> None:
    """Leave `count` of the training patients' labels in force, the same number of each class."""
    kept, classes = set(), study.settings.classes
    for name in classes:
        of_class = [label for label in pool if label.answer == name]
        kept.update(random.Random(seed).sample(of_class, count // len(classes)))
    now = {(label.scan, label.window) for label in study.labels.all()}
    for label in pool:
        if (label in kept) != ((label.scan, label.window) in now):
            study.labels.assign(label.scan, [label.window], label.answer if label in kept else None)


def compare(study: octcadx.Study, start: str, counts: list[int], seeds: int, epochs: int) -> None:
    training = {scan.id for scan in study.scans.all() if scan.split == "train"}
    pool = [label for label in study.labels.all() if label.scan in training]
    for method in COMPARED_METHODS:
        started = time.perf_counter()
        card = octcadx.pretrain(
            study, method, name=method, start=start, size=SIZE, epochs=epochs
        ).card
        seconds = time.perf_counter() - started
        print(f"{method} from {start}: {card.fitted_tiles} crops, {seconds:.0f} s", card.validation)
    for count in counts:
        results: dict[str, list[float]] = {origin: [] for origin in (start, *COMPARED_METHODS)}
        for seed in range(seeds):
            keep_only(study, pool, count, seed)
            passes = round(TILES_FOR_FINE_TUNING / count)
            for origin, accuracies in results.items():
                model = octcadx.finetune(study, start=origin, size=SIZE, epochs=passes, seed=seed)
                accuracies.append(100 * octcadx.evaluate(study, model.name)["patch"]["accuracy"])
        for origin, accuracies in results.items():
            each = ", ".join(f"{accuracy:.1f}" for accuracy in accuracies)
            print(
                f"{count} labels, {origin}: {statistics.mean(accuracies):.1f} ({each})", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=("retina", "synthetic"))
    parser.add_argument("table", nargs="?", type=Path)
    parser.add_argument("--start", choices=("published", "random"), default="published")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=12, help="the epochs of pre-training")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if arguments.data == "retina":
            study, counts = retina(Path(scratch), arguments.table), [48, 120]
        else:
            study, counts = synthetic(Path(scratch)), [15]
        compare(study, arguments.start, counts, arguments.seeds, arguments.epochs)
