"""What a capable user would write instead: `baselines.py NAME DEVICE SCAN...` prints its seconds.

It imports nothing of the project, and its imports are not timed.
"""

import os
import sys
import time

import numpy as np
import tifffile
import timm
import torch
from PIL import Image
from skimage.feature import local_binary_pattern
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

GPU_EPOCHS = 20
STARTED: list[float] = []


def patches_of(paths: list[str]) -> list[np.ndarray]:
    """From a fixed strip."""
    frames = (frame for path in paths for frame in tifffile.imread(path))
    return [frame[50:650, x : x + 600] for frame in frames for x in range(0, 601, 100)]


def grey(patches: list[np.ndarray]) -> torch.Tensor:
    small = [Image.fromarray(one).resize((224, 224), Image.BILINEAR) for one in patches]
    pixels = torch.tensor(np.array(small), dtype=torch.float32)[:, None]
    return (pixels - pixels.mean()) / pixels.std()


def texture(patches: list[np.ndarray]) -> torch.Tensor:
    return grey([np.float32(local_binary_pattern(one, 32, 4, "ror") / 2**32) for one in patches])


def network_of(name: str, outputs: int, device: str) -> nn.Module:
    """`resnet18_short` is the default recipe's: ResNet-18 without its last stage."""
    network = timm.create_model(name.removesuffix("_short"), in_chans=1, num_classes=outputs)
    if name.endswith("_short"):
        network.layer4, network.fc = nn.Identity(), nn.Linear(256, outputs)
    return network.to(device, memory_format=torch.channels_last)


def learn(network: nn.Module, losses) -> None:
    optimiser = torch.optim.AdamW(network.parameters())
    for loss in losses:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()


def in_batches(patches: list[np.ndarray], prepare, size: int, device: str):
    """On a GPU the patches are prepared beforehand, and the clock starts again."""
    workers = min(os.cpu_count() or 1, 8)
    if device == "cpu":
        return DataLoader(patches, size, collate_fn=prepare, num_workers=workers)
    batches = list(DataLoader(patches, size, collate_fn=prepare, num_workers=workers))
    STARTED.append(time.perf_counter())
    return (batch.to(device) for batch in batches * GPU_EPOCHS)


@torch.inference_mode()
def scoring(paths: list[str], device: str, name: str = "resnet18_short", prepare=grey) -> None:
    """A frame's patches go through the network together, and each gets its CAM."""
    network = network_of(name, 5, device).eval()
    network(torch.zeros(7, 1, 224, 224, device=device))
    STARTED.append(time.perf_counter())
    for path in paths:
        patches = patches_of([path])
        for start in range(0, len(patches), 7):
            maps = network.forward_features(prepare(patches[start : start + 7]).to(device))
            network.fc(maps.movedim(1, -1)).mean(dim=(1, 2)).softmax(1).cpu()


def papers_pipeline(paths: list[str], device: str) -> None:
    scoring(paths, device, "resnet101", texture)


def fine_tuning(paths: list[str], device: str) -> None:
    network = network_of("resnet18_short", 5, device)
    batches = in_batches(patches_of(paths), grey, 16, device)
    targets = torch.arange(16, device=device) % 5
    learn(network, (functional.cross_entropy(network(b), targets[: len(b)]) for b in batches))


def ctl(paths: list[str], device: str) -> None:
    network = network_of("resnet18", 128, device)

    def loss(maps: torch.Tensor) -> torch.Tensor:
        embedded = functional.normalize(network(torch.cat([maps, maps.flip(3)])))
        similarity = (embedded @ embedded.T / 0.5).fill_diagonal_(-1e4)
        partners = torch.arange(len(embedded), device=device).roll(len(maps))
        return functional.cross_entropy(similarity, partners)

    learn(network, map(loss, in_batches(patches_of(paths), texture, 32, device)))


def outpainting(paths: list[str], device: str) -> None:
    """A U-Net on ResNet-18, for crops of 160 with a quarter hidden."""
    encoder = timm.create_model("resnet18", in_chans=1, features_only=True)
    sizes = [(512 + 256, 256), (256 + 128, 128), (128 + 64, 64), (64 + 64, 32), (32 + 1, 16)]

    def layer(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]

    stages = [nn.Sequential(*layer(a, b), *layer(b, b)) for a, b in sizes]
    network = nn.ModuleList([encoder, *stages, head := nn.Conv2d(16, 1, 1)])

    def loss(patches: torch.Tensor) -> torch.Tensor:
        crops = patches[..., :160, :160]
        shown = functional.pad(crops[..., 11:-11, 11:-11], [11] * 4)
        *skips, maps = shown, *encoder(shown)
        for stage, skip in zip(stages, skips[::-1], strict=True):
            maps = stage(torch.cat([functional.interpolate(maps, scale_factor=2), skip], 1))
        return functional.mse_loss(head(maps), crops)

    network.to(device, memory_format=torch.channels_last)
    learn(network, map(loss, in_batches(patches_of(paths), grey, 32, device)))


if __name__ == "__main__":
    work, device, *scans = sys.argv[1:]
    small = nn.Conv2d(1, 1, 1)
    if work in ("fine_tuning", "ctl", "outpainting"):
        learn(small, [small(torch.ones(1, 1, 1, 1)).sum()])  # for the optimiser's imports
    if device != "cpu":
        globals()[work](scans[:1], device)  # a GPU's first steps are slow
    STARTED.append(time.perf_counter())
    globals()[work](scans, device)
    print(time.perf_counter() - STARTED[-1])
