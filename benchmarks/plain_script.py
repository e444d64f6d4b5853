"""The baseline for fine-tuning, as a capable user would write it: `plain_script.py TABLE SEED`.

It prints its seconds of training, which leave out imports and reading, and its test accuracy.
"""

import csv
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional

EPOCHS, BATCH, SIZE = 6, 16, 224


def load(table: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    everything = list(csv.DictReader(table.read_text("utf-8").splitlines()))
    classes = sorted({row["label"] for row in everything})
    rows = [row for row in everything if row["split"] == split]
    images = [Image.open(table.parent / row["path"]).convert("L") for row in rows]
    pixels = torch.tensor(np.array([one.resize((SIZE, SIZE)) for one in images]))[:, None].float()
    spread, mean = torch.std_mean(pixels, (2, 3), keepdim=True)
    return (pixels - mean) / spread, torch.tensor([classes.index(row["label"]) for row in rows])


def augment(images: torch.Tensor) -> torch.Tensor:
    flip, turn, zoom, across, down = torch.rand(5, len(images)) * 2 - 1
    cos, sin = (1 + zoom / 10) * (turn / 8).cos(), (1 + zoom / 10) * (turn / 8).sin()
    matrix = [cos * flip.sign(), -sin, across / 10, sin * flip.sign(), cos, down / 10]
    grid = functional.affine_grid(torch.stack(matrix, 1).view(-1, 2, 3), images.shape, False)
    moved = functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    return moved.to(memory_format=torch.channels_last)


def main(table: Path, seed: int) -> None:
    torch.manual_seed(seed)
    images, labels = load(table, "train")
    network = timm.create_model(
        "resnet18.a1_in1k", pretrained=True, in_chans=1, num_classes=int(labels.max()) + 1
    ).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters())
    steps = -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=EPOCHS * steps)
    started = time.perf_counter()
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).tensor_split(steps):
            optimiser.zero_grad()
            logits = network(augment(images[batch]))
            functional.cross_entropy(logits, labels[batch], label_smoothing=0.05).backward()
            optimiser.step()
            schedule.step()
    seconds = time.perf_counter() - started
    images, labels = load(table, "test")
    with torch.inference_mode():
        called = torch.cat([network.eval()(some).argmax(1) for some in images.split(BATCH)])
    print(seconds, float((called == labels).float().mean()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
