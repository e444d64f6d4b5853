"""Accuracy against the number of labels, by the queue and at random: `labelling.py TABLE`.

The labels in the retinal table stand in for an expert, who labels ten patches at a time. Any
further arguments are the label counts at which a model is also fine-tuned.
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
    training, tested = ([s for s in scans if s.split == split] for split in ("train", "test"))
    study.labels.assign_many([truth[scan.id]._replace(answer=None) for scan in training])
    octcadx.suggest(study)
    extractor, volumes = FeatureExtractor(), map(study.scans.read, tested)
    features = np.vstack([extractor.extract(v, SETTINGS.grid(v), False).features for v in volumes])
    answers = [SETTINGS.classes.index(truth[scan.id].answer) for scan in tested]

    accuracies = defaultdict(list)
    for choice, seed in ((choice, seed) for choice in ("queue", "random") for seed in SEEDS):
        copy = octcadx.Study(shutil.copytree(study.folder, folder / f"{choice}{seed}"))
        learner = ActiveLearner(copy, seed)
        shuffled = np.random.default_rng(seed).permutation([scan.id for scan in training])
        for count in range(BATCH, COUNTS[-1] + 1, BATCH):
            chosen = shuffled[count - BATCH : count]
            if choice == "queue":
                chosen = [patch.scan for patch in learner.queue(BATCH)]
            for scan in chosen:
                copy.labels.assign_many([truth[scan]])
            if count in COUNTS:
                scores = learner.live_model().scores_at(learner.table.embedding.transform(features))
                accuracies[choice, "live", count].append(np.mean(scores.argmax(axis=1) == answers))
                if curve := learner.curve():
                    accuracies[choice, "the curve's estimate", count].append(curve[-1].accuracy)
            if count in fine_tune_at:
                model = octcadx.finetune(copy, seed=seed)
                accuracy = octcadx.evaluate(copy, model.name)["patch"]["accuracy"]
                accuracies[choice, "fine-tuned", count].append(accuracy)
                print(choice, seed, count, model.card.epochs, accuracy, file=sys.stderr, flush=True)
    for (choice, what, count), values in sorted(accuracies.items()):
        each = ", ".join(f"{100 * value:.1f}" for value in values)
        print(f"retinal, {choice}, {what}, {count} labels: {100 * np.mean(values):.1f}% ({each})")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1], list(map(int, sys.argv[2:])))
