"""Times each operation against its baseline: `speed.py [--retina TABLE] [PART...]`.

The parts are lbp, scoring, paper, training, retina, gpu and window, which needs a screen.
"""

import argparse
import json
import os
import statistics
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import tifffile
from skimage.feature import local_binary_pattern
from timing import command, python, seconds

import octcadx
from sample_data import simulate

PARTS = ("lbp", "scoring", "paper", "training", "retina", "gpu", "window")
GPU_EPOCHS = 20
"""The same as in baselines.py. Importing that would load torch before the engine does."""


def report(work: str, ours: float, baseline: float, least: float, goal: float) -> None:
    ratio = baseline / ours
    met = "the goal is met" if ratio >= goal else "met" if ratio >= least else "MISSED"
    times = f"{ours:9.4f} s{baseline:9.4f} s{ratio:8.2f}×"
    print(f"{work:<60}{times}  (at least {least:.3g}, goal {goal:.3g}: {met})", flush=True)


def baseline(name: str, paths: list[Path], device: str) -> float:
    return float(python("baselines.py", name, device, *paths))


class Benchmark:
    """The parts of the benchmark, which share their scans and a trained model."""

    def __init__(self, folder: Path, table: str | None) -> None:
        self.folder, self.table = folder, table

    @cached_property
    def scans(self) -> list[Path]:
        """20 fully readable synthetic volumes, so that the baseline does the same work."""
        table = simulate(self.folder / "scans", patients=36, seed=404, volumes=1)
        paths, settings = sorted((table.parent / "scans").iterdir()), octcadx.Settings()
        return [p for p in paths if settings.grid(octcadx.read_volume(p)).readable.all()][:20]

    def study(self, name: str, count: int) -> octcadx.Study:
        """Make a study of training patients only, with an arbitrary label on every patch."""
        study = octcadx.Study.create(self.folder / name)
        rows = "".join(f"{path},{n},train\n" for n, path in enumerate(self.scans[:count]))
        (study.folder / "scans.csv").write_text(f"path,patient,split\n{rows}", "utf-8")
        octcadx.import_table(study, study.folder / "scans.csv")
        for scan in study.scans.all():
            grid = study.settings.grid(study.scans.read(scan))
            for frame, answer in enumerate(study.settings.classes * 2):
                study.labels.assign(scan.id, [grid.window(frame, n) for n in range(7)], answer)
        return study

    @cached_property
    def trained(self) -> octcadx.Study:
        octcadx.finetune(study := self.study("default", 2), epochs=1)
        return study

    @cached_property
    def scoring_device(self) -> str:
        """Scoring takes the best device, so its baselines do too."""
        from octcadx.learning.hardware import choose_device

        print(f"Ours and the baseline score on {(device := choose_device().type)}.")
        return device

    @cached_property
    def papers_pipeline(self) -> float:
        return baseline("papers_pipeline", self.scans[:1], self.scoring_device)

    def scoring_seconds(
        self, study: octcadx.Study, count: int, work=octcadx.score, repeats=3
    ) -> float:
        def without_cache() -> float:
            for table in ("predictions", "findings"):
                study.database.rows(f"DELETE FROM {table}")
            return seconds(lambda: work(study, self.scans[:count]))

        return statistics.median(without_cache() for _ in range(repeats))

    def with_model_loaded(self, study: octcadx.Study, repeats: int) -> float:
        from octcadx.operations.score import StudyScorer

        (scorer := StudyScorer(study, study.models.get())).warm_up()
        return self.scoring_seconds(
            study, 1, lambda _, one: scorer.score_volume(scorer.read(*one)), repeats
        )

    def lbp(self) -> None:
        frame = tifffile.imread(self.scans[0])[0]
        ours = seconds(partial(octcadx.lbp, frame), 51)
        theirs = seconds(partial(local_binary_pattern, frame, 32, 4, "ror"), 5)
        report("LBP of a frame", ours, theirs, 50, 100)

    def scoring(self) -> None:
        def by_command(study: octcadx.Study, paths: list[Path]) -> None:
            command("score", study.folder, *paths)

        study, count = self.trained, len(self.scans)
        one, many = self.with_model_loaded(study, 9), self.scoring_seconds(study, count) / count
        plain = baseline("scoring", self.scans, self.scoring_device) / count
        for work, ours in (("one volume", one), (f"each of {count} volumes", many)):
            report(f"{work}, beside the paper's pipeline", ours, self.papers_pipeline, 40, 100)
            report(f"{work}, beside a plain script", ours, plain, 4, 8)
        for volumes in (1, count):
            ours = self.scoring_seconds(study, volumes, by_command)
            theirs = seconds(
                partial(baseline, "scoring", self.scans[:volumes], self.scoring_device)
            )
            report(f"{volumes} by command, with start-up, beside that script", ours, theirs, 4, 8)

    def paper(self) -> None:
        study = self.study("paper", 1)
        spare = [label.window for label in study.labels.all() if label.window.left]
        study.labels.assign(1, spare, None)
        octcadx.finetune(study, recipe="paper", epochs=1)
        ours = self.with_model_loaded(study, 3)
        report("one volume, with the paper's model", ours, self.papers_pipeline, 3, 5)

    def training(self, device: str = "cpu", volumes: int = 10, pretrained_on: int = 2) -> None:
        """Time whole runs, from files to a stored model, per patch that is trained on."""
        self.trained  # noqa: B018, since the baselines' imports are not timed either
        paper = {"recipe": "paper", "backbone": "resnet18"}
        for name, count, run, targets in (
            ("fine_tuning", volumes, octcadx.finetune, (3, 5) if device == "cpu" else (2, 4)),
            ("ctl", pretrained_on, partial(octcadx.pretrain, method="ctl", **paper), (2, 4)),
            (
                "outpainting",
                pretrained_on,
                partial(octcadx.pretrain, method="outpainting", **paper),
                (2, 4),
            ),
        ):
            study = self.study(f"{name} {device}", count)
            options = {"epochs": 1, "device": device, "precision": "full"}
            if device != "cpu":  # the first run is the warm-up
                run(study, **options)
                options |= {"epochs": GPU_EPOCHS, "precision": "auto"}
            ours = seconds(partial(run, study, **options))
            card = study.models.all()[-1].card
            patches = sum(card.fitted_labels.values()) or card.fitted_tiles
            theirs = baseline(name, self.scans[:count], device) * patches / (70 * count)
            report(f"{name} on {device}: {card.epochs} × {patches} patches", ours, theirs, *targets)

    def retina(self) -> None:
        if not self.table:
            return print("Retinal fine-tuning is not measured: give --retina TABLE.")
        study, classes = self.folder / "retina", "CNV,DME,DRUSEN,NORMAL"
        command("init", study, "--classes", classes, "--high-risk", "CNV,DME", "--ready-cut")
        command("import", study, "--table", self.table)
        ours = seconds(
            partial(command, "finetune", study, "--device", "cpu", "--precision", "full")
        )
        accuracy = json.loads(command("evaluate", study, "--json"))["patch"]["accuracy"]
        theirs, plain = map(float, python("plain_script.py", self.table, 0).split())
        report(f"retinal fine-tuning to {accuracy:.1%}, against {plain:.1%}", ours, theirs, 2, 4)

    def gpu(self) -> None:
        if self.scoring_device != "cuda":
            return print("The GPU rows are not measured: there is no CUDA GPU.")
        self.training("cuda", len(self.scans), len(self.scans))
        ours = self.scoring_seconds(self.trained, len(self.scans))
        report("scoring on cuda", ours, baseline("scoring", self.scans, "cuda"), 2, 4)

    def window(self) -> None:
        octcadx.score(self.trained)
        for line in python("window_speed.py", self.trained.folder).splitlines():
            work, ours, theirs = line.split("\t")
            report(f"{work}, beside bare napari", float(ours), float(theirs), 1 / 1.3, 1 / 1.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--retina", metavar="TABLE")
    given = parser.parse_args()
    print(f"{os.cpu_count()} cores. Ours, the baseline, and how many times as fast ours is.")
    with TemporaryDirectory() as scratch:
        benchmark = Benchmark(Path(scratch), given.retina)
        for part in given.parts:
            getattr(benchmark, part)()
