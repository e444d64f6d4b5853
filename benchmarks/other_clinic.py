"""A retinal model at home, at a second clinic, and on outlined lesions.

    other_clinic.py DATA [RECIPE [SEED...]]

DATA holds the folders retina, second-clinic and lesions, each with a table.csv. Recipes were chosen
on one half of the last two sets, so the other half is reported too.
"""

import csv
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt
from sklearn.metrics import roc_auc_score
from timing import print_means

import octcadx
from octcadx.operations.load_model import LoadedModel

SETTINGS = octcadx.Settings(
    classes="CNV,DME,DRUSEN,NORMAL", high_risk="CNV,DME,DRUSEN", ready_cut=True
)
NEAR_PIXELS = 15
Figures = dict[str, float]


def rows_of(folder: Path, table: str = "table.csv") -> list[dict[str, str]]:
    return list(csv.DictReader((folder / table).read_text("utf-8").splitlines()))


def second_clinic(study: octcadx.Study, model: str, folder: Path) -> Figures:
    rows = sorted(rows_of(folder), key=lambda r: int(Path(r["path"]).stem.rpartition("_")[2]))
    scores = octcadx.score(study, [folder / row["path"] for row in rows], model)
    risk = np.array([np.nan if s.risk is None else s.risk.item() for s in scores])
    labels = np.array([row["label"] for row in rows])
    diseased, later = labels != "NORMAL", np.zeros(len(rows), bool)
    for label in set(labels):
        same = np.flatnonzero(labels == label)
        later[same[len(same) // 2 :]] = True
    figures = {"second clinic: AUC": roc_auc_score(diseased, np.nan_to_num(risk))}
    figures["second clinic: errors"] = np.sum(np.where(diseased, ~(risk >= 0.5), ~(risk < 0.5)))
    for name, part in (("second clinic", later | True), ("its held-out half", later)):
        found, cleared = (
            np.mean(risk[part & diseased] >= 0.5),
            np.mean(risk[part & ~diseased] < 0.5),
        )
        figures |= {f"{name}: sensitivity": found, f"{name}: specificity": cleared}
        figures[f"{name}: their mean"] = (found + cleared) / 2
    noticed = np.mean(["new device" in (score.reason or "") for score in scores])
    cleared_wrongly = np.mean([s.verdict == "low-risk" for s in np.compress(diseased, scores)])
    return figures | {
        "second clinic: noticed as a new device": noticed,
        "second clinic: diseased scans called low-risk": cleared_wrongly,
    }


def overlays(model: LoadedModel, data: Path) -> Figures:
    hits, held_out = [], []
    for row in rows_of(data / "lesions"):
        overlay = model.predict(octcadx.read_volume(data / "lesions" / row["path"])).overlay[0]
        distance = distance_transform_edt(
            np.asarray(Image.open(data / "lesions" / row["mask"])) == 0
        )
        hits.append(overlay.any() and distance.flat[overlay.argmax()] <= NEAR_PIXELS)
        held_out.append(int(row["patient"]) % 2 == 1)
    coloured = [
        np.mean(model.predict(octcadx.read_volume(data / "retina" / row["path"])).overlay > 0)
        for row in rows_of(data / "retina")
        if (row["split"], row["label"]) == ("test", "NORMAL")
    ]
    return {
        "peak on a lesion": np.mean(hits),
        "peak on a lesion, held-out half": np.mean(np.compress(held_out, hits)),
        "area coloured on healthy scans": np.mean(coloured),
    }


def measure(folder: Path, data: Path, recipe: str, seed: int) -> Figures:
    study = octcadx.Study.create(folder / f"study{seed}", SETTINGS)
    octcadx.import_table(study, data / "retina" / "table.csv")
    started = time.perf_counter()
    model = octcadx.finetune(study, recipe=recipe, seed=seed)
    figures = {"training, s": time.perf_counter() - started}
    figures["home: accuracy"] = octcadx.evaluate(study)["patch"]["accuracy"] or 0
    tested = [scan.path for scan in study.scans.all() if scan.split == "test"]
    reasons = [score.reason or "" for score in octcadx.score(study, tested)]
    figures["home: taken for a new device"] = np.mean(["new device" in x for x in reasons])
    octcadx.export_model(study, file := folder / f"{seed}.octmodel")
    figures |= second_clinic(study, model.name, data / "second-clinic")
    return figures | overlays(octcadx.load_model(file), data)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    data, (recipe, *seeds) = Path(sys.argv[1]), sys.argv[2:] or ["default"]
    with TemporaryDirectory() as scratch:
        runs = [measure(Path(scratch), data, recipe, int(seed)) for seed in seeds or (0, 1, 2)]
    print_means(f"Retinal, {recipe}", runs)
