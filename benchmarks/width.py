"""Times every command and panel action on studies of 125 to 12,500 volumes. It needs a screen.

The largest study has 7,000 patients. Each synthetic volume has two small frames, one of them
labelled. The larger studies reuse the smallest one's cached features, since feature extraction is
timed elsewhere.
`width.py DIR` keeps the studies in that new folder.
"""

import shutil
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import tifffile
from timing import command, python, seconds

import octcadx
from octcadx.labelling.cache import FeatureCache
from sample_data import simulate

VOLUMES = (125, 1_250, 12_500)
DOWNSCALE = 6


def write_tables(folder: Path, volumes: int, sources: list[tuple[np.ndarray, str]]) -> None:
    rng, patients = np.random.default_rng(0), volumes * 56 // 100
    scans, labels = ["path,patient,clock,label"], ["path,frame,patch,label"]
    (folder / "scans").mkdir(parents=True)
    for n in range(volumes):
        frames, answer = sources[n % patients % len(sources)]
        # Each row gets its own shift, or the volumes would be detected as duplicates.
        columns = np.arange(frames.shape[2]) + rng.integers(-12, 13, (*frames.shape[:2], 1))
        noisy = np.take_along_axis(frames, columns % frames.shape[2], axis=2)
        tifffile.imwrite(folder / f"scans/{n}.tif", noisy)
        scans.append(f"scans/{n}.tif,P{n % patients},{n // patients + 1},{answer}")
        labels += [f"scans/{n}.tif,0,{patch},{answer}" for patch in range(3)]
    pathology = ["patient,clock,diagnosis", *(f"P{n},5,benign" for n in range(patients))]
    for name, lines in (("scans", scans), ("labels", labels), ("pathology", pathology)):
        (folder / f"{name}.csv").write_text("\n".join(lines), "utf-8")


def copy_features(small: Path, study: Path) -> None:
    files = sorted(FeatureCache(octcadx.Study(small)).folder.glob("?" * 64 + ".safetensors"))
    (cache := FeatureCache(opened := octcadx.Study(study)).folder).mkdir(parents=True)
    for scan in (scan for scan in opened.scans.all() if scan.split == "train"):
        shutil.copy(files[scan.id % len(files)], cache / f"{scan.digest}.safetensors")


def with_peak(*arguments: object) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in megabytes."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "octcadx", *map(str, arguments)], stdout=DEVNULL, stderr=DEVNULL
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - started, peak / 1e6


def commands(folder: Path, small: Path) -> Iterator[tuple[str, float]]:
    study = folder / "study"

    def timed(words: str) -> tuple[str, float]:
        """A word that starts with @ is a path in `folder`."""
        name, *options = [folder / w[1:] if w[0] == "@" else w for w in words.split()]
        names = (name, options.pop(0)) if name == "exam" else (name,)
        return words.replace("@", ""), seconds(partial(command, *names, study, *options))

    yield timed("init --window 100 --stride 50")
    yield from map(timed, ["import --table @scans.csv", "import --patch-labels @labels.csv"])
    for name, *options in (["finetune", "--size", 64, "--epochs", 1], ["score"]):
        taken, peak = with_peak(name, study, *options)
        yield from [(name, taken), (f"{name}: peak MB", peak)]
    if study != small:
        copy_features(small, study)
    command("suggest", study)
    yield from map(
        timed,
        [
            *("evaluate --json", "suggest", "suggest --test", "labels", "labels --doubtful"),
            *("import @scans/0.tif", "import --pathology @pathology.csv", "score @scans/0.tif"),
            *(
                "exams --state signed",
                "exams",
                "exams P12",
                "exam show P1",
                "exam overrule P1 review --reason seen",
            ),
            *(
                "exam sign P1 --signer me --conclusion seen",
                "report P1",
                "report --csv @results.csv",
            ),
            *("runs", "models", "models --compare", "duplicates", "readers --new first"),
            *("export --labels @out.csv", "export --model @out.octmodel"),
        ],
    )
    for line in python("width_window.py", study).splitlines():
        work, taken = line.split("\t")
        yield f"window: {work}", float(taken)


def main(folder: Path) -> None:
    table = simulate(folder / "sources", patients=20, seed=407, volumes=1, frames=2)
    rows = [line.split(",") for line in table.read_text("utf-8").splitlines()[1:]]
    sources = [
        (tifffile.imread(table.parent / r[0])[:, ::DOWNSCALE, ::DOWNSCALE], r[2]) for r in rows
    ]
    columns = []
    for volumes in VOLUMES:
        write_tables(folder / str(volumes), volumes, sources)
        columns.append(dict(commands(folder / str(volumes), folder / f"{VOLUMES[0]}/study")))
    print(f"{'seconds, by volumes':<44}", *(f"{n:>9,}" for n in VOLUMES), "largest / smallest")
    for work in columns[0]:
        times = [column[work] for column in columns]
        print(f"{work:<44}", *(f"{t:9.3f}" for t in times), f"{times[-1] / times[0]:8.1f}")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
