"""From a key to the next patch drawn, beside a frame step in bare napari. It needs a screen.

The large study is the small one plus labelled stand-ins, since 2,100 real volumes would take 19 GB:
tiny scans that are never shown, whose cached features are those of the small study, with noise.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from safetensors.numpy import save_file
from timing import python

import octcadx
from octcadx.imaging.grid import PatchWindow
from octcadx.labelling.cache import FeatureCache
from octcadx.study.labels import LabelChange
from sample_data import simulate

PATCHES = 150_000


def small_study(folder: Path) -> octcadx.Study:
    """30 synthetic volumes, scored and with features cached. One frame of each is labelled."""
    table = simulate(folder / "scans", patients=30, seed=406, volumes=1)
    study = octcadx.Study.create(folder / "small")
    octcadx.import_table(study, table)
    octcadx.import_patch_labels(study, table.with_name("patches.csv"))
    others = [label for label in study.labels.all() if label.window.frame != 5]
    study.labels.assign_many([LabelChange(label.scan, label.window, None) for label in others])
    octcadx.finetune(study, recipe="quick")
    octcadx.score(study)
    octcadx.suggest(study)
    return study


def large_study(small: octcadx.Study, folder: Path) -> octcadx.Study:
    study, rng = (
        octcadx.Study(shutil.copytree(small.folder, folder / "large")),
        np.random.default_rng(0),
    )
    cache, lines = FeatureCache(study), ["path,patient,split"]
    models = [one for one in map(cache.read, sorted(cache.digests())) if len(one.windows) == 70]
    for number in range(-(-PATCHES // 70)):
        pixels = rng.integers(0, 256, (10, 8, 8), np.uint8)
        tifffile.imwrite(folder / f"{number}.tif", pixels, photometric="minisblack")
        lines.append(f"{number}.tif,stand-in {number // 2},train")
    (folder / "stand-ins.csv").write_text("\n".join(lines), "utf-8")
    for scan in map(study.scans.get, octcadx.import_table(study, folder / "stand-ins.csv").scans):
        model, answer = models[scan.id % len(models)], study.settings.classes[scan.id % 5]
        noisy = model.features * rng.normal(1, 0.1, model.features.shape).astype(np.float16)
        save_file(vars(replace(model, features=noisy)), cache.folder / f"{scan.digest}.safetensors")
        study.labels.assign(
            scan.id, [PatchWindow(*window) for window in model.windows.tolist()], answer
        )
    return study


def main(folder: Path) -> None:
    small = small_study(folder)
    for name, study in (("2,100", small), (f"{PATCHES:,}", large_study(small, folder))):
        for line in python("key_window.py", study.folder).splitlines():
            work, ours, theirs = line.split("\t")
            ratio = float(ours) / float(theirs)
            print(
                f"{name} patches, {work}: {1000 * float(ours):.0f} ms, {ratio:.2f} of bare napari's"
            )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
