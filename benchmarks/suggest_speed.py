"""Times `suggest` against a plain script: frozen ResNet-18, logistic regression, margin sampling.

The script caches its features in a file, as a capable user would. `key_speed.py` makes the studies.
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import command, python, seconds


def plain_features(scans: Path, file: Path) -> None:
    import tifffile
    import timm
    import torch

    network = timm.create_model("resnet18.a1_in1k", pretrained=True, in_chans=1, num_classes=0)
    network, features = network.eval().to(memory_format=torch.channels_last), []
    for path in scans.read_text("utf-8").splitlines():
        for frame in torch.from_numpy(tifffile.imread(path)).float():
            patches = frame[80:680].unfold(1, 600, 100).permute(1, 0, 2)[:, None]
            small = torch.nn.functional.interpolate(patches, 224, mode="bilinear", antialias=True)
            with torch.inference_mode():
                features.append(network((small - small.mean()) / small.std()).numpy())
    np.save(file, np.concatenate(features))


def plain_suggest(folder: Path) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    if not (folder / "features.npy").exists():
        plain_features(folder / "scans.txt", folder / "features.npy")
    features, labels = scale(np.load(folder / "features.npy")), np.load(folder / "labels.npy")
    model = LogisticRegression().fit(features[labels >= 0], labels[labels >= 0])
    odds = np.sort(model.predict_proba(features[labels < 0]), axis=1)
    return np.argsort(odds[:, -1] - odds[:, -2])[:20]


def report(what: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    mine = seconds(ours)
    print(f"{what}: {mine:.2f} s, {seconds(theirs) / mine:.1f} times as fast", flush=True)


def main(folder: Path) -> None:
    from key_speed import PATCHES, large_study, small_study

    import octcadx
    from octcadx.labelling.active_learner import ActiveLearner

    small, rng = small_study(folder), np.random.default_rng(0)
    large = large_study(small, folder)
    scans = [scan for scan in small.scans.all() if scan.split == "train"]
    (folder / "scans.txt").write_text("\n".join(str(scan.path) for scan in scans), "utf-8")
    labels = np.full((len(scans), 10, 7), -1)
    for answers, scan in zip(labels, scans, strict=True):
        for label in small.labels.of(scan.id):
            if label.answer in small.settings.classes:
                answers[small.settings.cell_of(label.window)] = small.settings.classes.index(
                    label.answer
                )
    np.save(folder / "labels.npy", labels := labels.ravel())
    shutil.rmtree(small.folder / "cache")
    script, call = partial(python, "suggest_speed.py", folder), partial(plain_suggest, folder)
    report("first, command line", partial(command, "suggest", small.folder), script)

    for name, study in (("2,100", small), (f"{PATCHES:,}", large)):
        if study is large:  # noisy copies stand in for the large study's features
            features = np.load(folder / "features.npy")
            noisy = rng.choice(features, PATCHES) * rng.normal(1, 0.1, (PATCHES, 512)).astype("f")
            np.save(folder / "features.npy", np.vstack([features, noisy]))
            np.save(folder / "labels.npy", np.append(labels, np.arange(PATCHES) // 70 % 5))
            octcadx.suggest(study)  # stores the embedding, as the script stores features
        report(f"{name}, command line", partial(command, "suggest", study.folder), script)
        call()  # its imports are not timed
        report(f"{name}, Python", partial(octcadx.suggest, study), call)
        learner = ActiveLearner(study)
        (patch,) = learner.queue(1)
        study.labels.assign(patch.scan, [patch.window], "MI")
        report(f"{name}, a refit and the queue, as in the window", partial(learner.queue, 8), call)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(plain_suggest(Path(sys.argv[1])))
    else:
        with TemporaryDirectory() as scratch:
            main(Path(scratch))
