"""Measures the accuracy of models, through the command line.

    accuracy.py demo|segmentation|volumes
    accuracy.py retina|strangers TABLE

TABLE lists retinal scans. `strangers` measures how well out-of-distribution scans are flagged.
"""

import csv
import json
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from timing import command


def octcadx(*arguments: object) -> tuple[str, float]:
    started = time.perf_counter()
    return command(*arguments), time.perf_counter() - started


def document(*arguments: object) -> Any:
    return json.loads(octcadx(*arguments, "--json")[0])


def demo(folder: Path) -> None:
    """Test the demo's model on freshly simulated patients."""
    study, fresh = folder / "demo", folder / "fresh"
    for run in ("first", "second"):
        print(f"demo, {run} run: {octcadx('demo', study, '--no-window')[1]:.1f} s")
    octcadx("simulate", fresh, "--patients", 60, "--seed", 2027)
    rows = [line.split(",") for line in (fresh / "table.csv").read_text("utf-8").splitlines()[1:]]
    scores = document("score", study, *(fresh / row[0] for row in rows))
    for name, high in (("high-risk", True), ("other", False)):
        pairs = zip(rows, scores, strict=True)
        verdicts = Counter(s["verdict"] for row, s in pairs if (row[2] in ("HSIL", "CC")) == high)
        print(f"{verdicts.total()} {name} synthetic volumes: {dict(verdicts)}")


def synthetic_task(folder: Path, task: str) -> None:
    """Train a default segmenter or volume classifier, and test it on synthetic test patients."""
    study, data = folder / "study", folder / "data"
    octcadx("simulate", data, "--patients", 100, "--volumes", 1, "--frames", 4, "--seed", 5)
    octcadx("init", study)
    octcadx("import", study, "--table", data / "table.csv")
    if task == "segmentation":
        octcadx("import", study, "--masks", data / "masks", "--blank-is-background")
    seconds = octcadx("finetune", study, "--task", task)[1]
    print(f"synthetic, {task}: {seconds:.0f} s", octcadx("evaluate", study)[0], sep="\n")


def retinal_study(folder: Path, table: str) -> None:
    classes = ("--classes", "CNV,DME,DRUSEN,NORMAL", "--high-risk", "CNV,DME")
    octcadx("init", folder, *classes, "--ready-cut")
    octcadx("import", folder, "--table", table)


def out_of_distribution(folder: Path, table: str) -> None:
    """Give a retinal and a synthetic cervical model both kinds of scan, and count the flags."""
    retinal, cervical, data, fresh = (folder / name for name in "rcdf")
    retinal_study(retinal, table)
    octcadx("simulate", data, "--patients", 30, "--volumes", 1, "--seed", 12)
    octcadx("simulate", fresh, "--patients", 25, "--volumes", 1, "--seed", 13)
    octcadx("init", cervical)
    octcadx("import", cervical, "--table", data / "table.csv")
    octcadx("import", cervical, "--patch-labels", data / "patches.csv")
    with Path(table).open(encoding="utf-8") as lines:
        rows = [row for row in csv.DictReader(lines) if row["split"] == "test"]
    retinal_scans = [Path(table).parent / row["path"] for row in rows]
    for model, study in (("retinal", retinal), ("synthetic", cervical)):
        octcadx("finetune", study, "--recipe", "quick")
        for kind, files in (("retinal", retinal_scans), ("synthetic", [fresh / "scans"])):
            scores = document("score", study, *files)
            unlike = sum("is unlike" in (score["reason"] or "") for score in scores)
            verdicts = dict(Counter(score["verdict"] for score in scores))
            print(f"{model} model, {len(scores)} {kind} scans: {unlike} unlike; {verdicts}")


def retina(folder: Path, table: str) -> None:
    retinal_study(folder, table)
    for recipe, seed in (("default", 0), ("default", 1), ("default", 2), ("quick", 0)):
        name = f"{recipe}, seed {seed}"
        seconds = octcadx("finetune", folder, "--recipe", recipe, "--seed", seed, "--name", name)[1]
        patch = document("evaluate", folder, "--model", name)["patch"]
        keys = ("count", "accuracy", "sensitivity", "specificity", "auc")
        metrics = (f"{key} {patch[key]:.4g}" for key in keys)
        print(f"retinal, {name}: {seconds:.0f} s,", *metrics, flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        if sys.argv[1:] == ["demo"]:
            demo(Path(scratch))
        elif sys.argv[1:] in (["segmentation"], ["volumes"]):
            synthetic_task(Path(scratch), sys.argv[1])
        elif len(sys.argv) == 3 and sys.argv[1] in ("retina", "strangers"):
            (retina if sys.argv[1] == "retina" else out_of_distribution)(Path(scratch), sys.argv[2])
        else:
            sys.exit(__doc__)
