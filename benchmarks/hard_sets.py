"""A recipe or the plain script, on sets that are hard enough to tell them apart.

    hard_sets.py synthetic plain|default|accurate [SEED [EPOCHS]]
    hard_sets.py DATA plain [SEED]

The first trains and tests on `simulate --hard`. The second gives the plain script's result at the
second clinic, which other_clinic.py gives for the recipes.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import plain_script
import torch
from other_clinic import rows_of
from PIL import Image
from sklearn.metrics import roc_auc_score

import octcadx
from sample_data import CLASSES, simulate

SETTINGS = octcadx.Settings()
TRAINING, TEST = (150, 1801), (300, 1802)  # patients, and the simulator's seed


def patches(folder: Path, labels: str) -> Iterator[tuple[Path, int, int, Image.Image]]:
    """Each readable patch that has a class: its file, its number, its class and its pixels."""
    path = None
    for row in rows_of(folder, labels):
        if path != folder / row["path"]:
            path = folder / row["path"]
            grid = SETTINGS.grid(volume := octcadx.read_volume(path))
        if row["label"] in CLASSES and grid.readable[0, patch := int(row["patch"])]:
            _, top, left, height, width = grid.window(0, patch)
            pixels = Image.fromarray(volume.frames[0, top : top + height, left : left + width])
            yield path, patch, CLASSES.index(row["label"]), pixels


def report(title: str, seconds: float, is_lesion: np.ndarray, risk: np.ndarray) -> None:
    """A patch that a model declines to read counts as an error."""
    missed, false = np.sum(is_lesion & ~(risk >= 0.5)), np.sum(~is_lesion & ~(risk < 0.5))
    print(
        f"{title}: {seconds:.0f} s, AUC {roc_auc_score(is_lesion, np.nan_to_num(risk)):.3f}, "
        f"{missed + false} errors in {len(risk)} ({missed} of {is_lesion.sum()} lesions missed)"
    )


def synthetic(folder: Path, recipe: str, seed: int, epochs: int | None = None) -> None:
    training, test = (
        simulate(folder / str(number), count, number, volumes=1, frames=1, hard=True).parent
        for count, number in (TRAINING, TEST)
    )
    study = octcadx.Study.create(folder / "study")
    octcadx.import_table(study, training / "table.csv")
    octcadx.import_patch_labels(study, training / "patches.csv")
    paths, numbers, classes, images = zip(*patches(test, "true-patches.csv"), strict=True)
    if recipe == "plain":
        own = {scan.path.name for scan in study.scans.all() if scan.split == "train"}
        examples = [one for one in patches(training, "patches.csv") if one[0].name in own]
        inputs = plain_script.as_input([one[3] for one in examples])
        network, seconds = plain_script.train(inputs, torch.tensor([x[2] for x in examples]), seed)
        shares = plain_script.predict(network, plain_script.as_input(images)).numpy()
        risk = shares[:, SETTINGS.risk_indices].sum(axis=1)
    else:
        started = time.perf_counter()
        octcadx.finetune(study, recipe=recipe, seed=seed, epochs=epochs)
        seconds = time.perf_counter() - started
        scores = {score.path: score for score in octcadx.score(study, test / "scans")}
        risk = np.array([scores[p].risk[0, n] for p, n in zip(paths, numbers, strict=True)])
    report(f"Synthetic, {recipe}", seconds, np.isin(classes, SETTINGS.risk_indices), risk)


def plain_at_second_clinic(data: Path, seed: int) -> None:
    network, seconds = plain_script.train(
        *plain_script.load(data / "retina/table.csv", "train"), seed
    )
    rows = rows_of(data / "second-clinic")
    images = [Image.open(data / "second-clinic" / row["path"]).convert("L") for row in rows]
    normal = plain_script.predict(network, plain_script.as_input(images))[:, -1].numpy()
    diseased = np.array([row["label"] != "NORMAL" for row in rows])
    report("Retinal, second clinic, plain", seconds, diseased, 1 - normal)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    numbers = [int(text) for text in sys.argv[3:]] or [0]
    if sys.argv[1] == "synthetic":
        with TemporaryDirectory() as scratch:
            synthetic(Path(scratch), sys.argv[2], *numbers)
    else:
        plain_at_second_clinic(Path(sys.argv[1]), numbers[0])
