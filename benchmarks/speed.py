"""Each piece of work beside what a user could write instead, in one run. Needs a screen."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
import timm
import torch
from PIL import Image
from skimage.feature import local_binary_pattern

import octcadx
from sample_data import simulate


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def report(work: str, ours: float, baseline: float) -> None:
    print(f"{work:<48}{ours:9.4f} s{baseline:9.4f} s{baseline / ours:7.1f}×", flush=True)


def plain_patches(path: Path) -> torch.Tensor:
    """(frames, 7, 1, 224, 224), from a fixed strip."""
    pictures = [
        [Image.fromarray(frame[50:650, x : x + 600]).resize((224, 224)) for x in range(0, 601, 100)]
        for frame in tifffile.imread(path)
    ]
    patches = torch.tensor(np.array(pictures), dtype=torch.float32)[:, :, None]
    return (patches - patches.mean()) / patches.std()


def plain_network() -> torch.nn.Module:
    """The default recipe's: ResNet-18 without its last stage."""
    network = timm.create_model("resnet18", in_chans=1)
    network.layer4, network.fc = torch.nn.Identity(), torch.nn.Linear(256, 5)
    return network.to(memory_format=torch.channels_last)


@torch.inference_mode()
def plain_score(paths: list[Path]) -> None:
    network = plain_network().eval()
    for path in paths:
        for patches in plain_patches(path):
            network(patches).softmax(1)


def plain_epoch(paths: list[Path], count: int) -> None:
    patches = torch.cat([plain_patches(path).flatten(0, 1) for path in paths])[:count]
    network = plain_network()
    optimiser = torch.optim.AdamW(network.parameters())
    for batch in patches.split(16):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(batch), torch.arange(len(batch)) % 5).backward()
        optimiser.step()


def plain_ctl_epoch(paths: list[Path]) -> None:
    """The paper's task on ResNet-18, with scikit-image in the loader."""
    frames = np.concatenate([tifffile.imread(path) for path in paths])
    patches = [frame[50:650, x : x + 600] for frame in frames for x in range(0, 601, 100)]
    network = timm.create_model("resnet18", in_chans=1, num_classes=128)
    optimiser = torch.optim.Adam(network.to(memory_format=torch.channels_last).parameters())
    for start in range(0, len(patches), 32):
        codes = [local_binary_pattern(one, 32, 4, "ror") for one in patches[start : start + 32]]
        small = [Image.fromarray(np.float32(one / 2**32)).resize((224, 224)) for one in codes]
        maps = torch.tensor(np.array(small))[:, None]
        embedded = torch.nn.functional.normalize(network(torch.cat([maps, maps.flip(3)])))
        similarity = (embedded @ embedded.T / 0.5).fill_diagonal_(-1e4)
        partners = torch.arange(len(embedded)).roll(len(maps))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(similarity, partners).backward()
        optimiser.step()


def time_ctl(folder: Path, paths: list[Path]) -> None:
    study = octcadx.Study.create(folder)
    octcadx.import_scans(study, paths)
    settings = {"recipe": "paper", "backbone": "resnet18", "epochs": 1, "device": "cpu"}
    ours = seconds(lambda: octcadx.pretrain(study, "ctl", **settings))
    count = study.models.all()[0].card.fitted_tiles
    report(f"a CTL epoch of {count} patches, Python", ours, seconds(lambda: plain_ctl_epoch(paths)))


def python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def main(folder: Path) -> None:
    table = simulate(folder / "scans", patients=10, seed=404, volumes=1)
    study = octcadx.Study.create(folder / "study")
    octcadx.import_table(study, table)
    octcadx.import_patch_labels(study, table.with_name("patches.csv"))
    paths = [scan.path for scan in study.scans.all()]
    print(f"{os.cpu_count()} cores; synthetic scans; ours, the baseline, and how many times faster")

    frame = tifffile.imread(paths[0])[0]
    for image in (frame[:128, :128], frame):
        ours = seconds(lambda image=image: octcadx.lbp(image), 21)
        theirs = seconds(lambda image=image: local_binary_pattern(image, 32, 4, "ror"), 3)
        report("LBP of {} × {} pixels".format(*image.shape), ours, theirs)

    import_module("octcadx.learning.performing")  # the baseline's imports are not timed either
    ours = seconds(lambda: octcadx.finetune(study, epochs=1, device="cpu"))
    count = sum(study.models.get().card.fitted_labels.values())
    report(f"an epoch of {count} patches, Python", ours, seconds(lambda: plain_epoch(paths, count)))

    time_ctl(folder / "ctl", paths[:2])

    fresh = iter(
        sorted((simulate(folder / "fresh", 22, 405, volumes=2).parent / "scans").iterdir())
    )
    octcadx.score(study, paths[:1])
    for count in (1, 20):
        some = [next(fresh) for _ in range(count)]
        ours = seconds(lambda some=some: octcadx.score(study, some))
        report(f"scoring {count} volumes, Python", ours, seconds(lambda s=some: plain_score(s)))
        some = [next(fresh) for _ in range(count)]
        ours = seconds(lambda some=some: python("-m", "octcadx", "score", study.folder, *some))
        theirs = seconds(lambda some=some: python(__file__, *some))
        report(f"scoring {count} volumes, command line", ours, theirs)


if __name__ == "__main__":
    if sys.argv[1:]:
        plain_score([Path(path) for path in sys.argv[1:]])
    else:
        with TemporaryDirectory() as scratch:
            main(Path(scratch))
