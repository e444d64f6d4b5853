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
    return as_input(images), torch.tensor([classes.index(row["label"]) for row in rows])


def as_input(images: list[Image.Image]) -> torch.Tensor:
    pixels = torch.tensor(np.array([one.resize((SIZE, SIZE)) for one in images]))[:, None].float()
    spread, mean = torch.std_mean(pixels, (2, 3), keepdim=True)
    return (pixels - mean) / spread


def augment(images: torch.Tensor) -> torch.Tensor:
    flip, turn, zoom, across, down = torch.rand(5, len(images)) * 2 - 1
    cos, sin = (1 + zoom / 10) * (turn / 8).cos(), (1 + zoom / 10) * (turn / 8).sin()
    matrix = [cos * flip.sign(), -sin, across / 10, sin * flip.sign(), cos, down / 10]
    grid = functional.affine_grid(torch.stack(matrix, 1).view(-1, 2, 3), images.shape, False)
    moved = functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    return moved.to(memory_format=torch.channels_last)


def train(images: torch.Tensor, labels: torch.Tensor, seed: int) -> tuple[torch.nn.Module, float]:
    """Return the network, and the seconds that training took."""
    torch.manual_seed(seed)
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
    return network.eval(), time.perf_counter() - started


@torch.inference_mode()
def predict(network: torch.nn.Module, images: torch.Tensor) -> torch.Tensor:
    return torch.cat([network(some).softmax(1) for some in images.split(BATCH)])


def main(table: Path, seed: int) -> None:
    network, seconds = train(*load(table, "train"), seed)
    images, labels = load(table, "test")
    print(seconds, float((predict(network, images).argmax(1) == labels).float().mean()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
