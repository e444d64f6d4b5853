"""Accuracy against the number of labels, by the queue and at random: `labelling.py TABLE`.

The retinal table's labels stand in for the expert, who is asked ten at a time. After the table come
the counts of labels at which to fine-tune too, if any.
"""

import shutil
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import octcadx
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.learning.inference.features import FeatureExtractor
from octcadx.study.labels import LabelChange

SETTINGS = octcadx.Settings(classes="CNV,DME,DRUSEN,NORMAL", high_risk="CNV,DME", ready_cut=True)
SEEDS, BATCH, COUNTS = (0, 1, 2), 10, (10, 20, 30, 50, 70, 100, 150, 200)


def main(folder: Path, table: str, fine_tune_at: list[int]) -> None:
    study = octcadx.Study.create(folder / "unlabelled", SETTINGS)
    octcadx.import_table(study, table)
    truth = {label.scan: LabelChange(*label[:3]) for label in study.labels.all()}
    scans = study.scans.all()
    training, tested = ([s for s in scans if s.split == side] for side in ("train", "test"))
    study.labels.give_many([truth[scan.id]._replace(answer=None) for scan in training])
    octcadx.suggest(study)
    measurer, volumes = FeatureExtractor(), map(study.scans.read, tested)
    features = np.vstack([measurer.measure(v, SETTINGS.grid(v), False).features for v in volumes])
    answers = [SETTINGS.classes.index(truth[scan.id].answer) for scan in tested]

    figures = defaultdict(list)
    for choice, seed in ((choice, seed) for choice in ("queue", "random") for seed in SEEDS):
        copy = octcadx.Study(shutil.copytree(study.folder, folder / f"{choice}{seed}"))
        guide = ActiveLearner(copy, seed)
        shuffled = np.random.default_rng(seed).permutation([scan.id for scan in training])
        for count in range(BATCH, COUNTS[-1] + 1, BATCH):
            chosen = shuffled[count - BATCH : count]
            if choice == "queue":
                chosen = [patch.scan for patch in guide.queue(BATCH)]
            for scan in chosen:
                copy.labels.give_many([truth[scan]])
            if count in COUNTS:
                scores = guide.live_model().scores_at(guide.table.space.place(features))
                figures[choice, "live", count].append(np.mean(scores.argmax(axis=1) == answers))
                if curve := guide.curve():
                    figures[choice, "the curve's estimate", count].append(curve[-1].accuracy)
            if count in fine_tune_at:
                model = octcadx.finetune(copy, seed=seed)
                accuracy = octcadx.evaluate(copy, model.name)["patch"]["accuracy"]
                figures[choice, "fine-tuned", count].append(accuracy)
                print(choice, seed, count, model.card.epochs, accuracy, file=sys.stderr, flush=True)
    for (choice, what, count), found in sorted(figures.items()):
        each = ", ".join(f"{100 * one:.1f}" for one in found)
        print(f"retinal, {choice}, {what}, {count} labels: {100 * np.mean(found):.1f}% ({each})")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1], list(map(int, sys.argv[2:])))
