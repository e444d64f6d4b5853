"""Inference with stored models."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from more_itertools import constrained_batches, divide, flatten, spy
from torch import Tensor
from torch.nn.functional import interpolate

from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.segmentation import Segmentation
from octcadx.imaging.appearance import (
    appearance_features,
    from_nearest_device,
    is_out_of_distribution,
)
from octcadx.imaging.grid import PatchGrid
from octcadx.imaging.inputs import InputSpec
from octcadx.imaging.scale import ScaledInput, WindowSize, at_training_scale
from octcadx.imaging.threads import parallel_map
from octcadx.imaging.tiles import Tile, frame_slabs, iter_tiles, stack_frames
from octcadx.learning.cores import map_on_cores
from octcadx.learning.hardware import choose_device
from octcadx.learning.networks.classifier import pool_windows
from octcadx.learning.networks.network import UNet
from octcadx.learning.networks.outputs import is_unusable, without_unusable
from octcadx.learning.networks.stored import (
    ModelSource,
    load_stored,
    stored_appearance,
    stored_classifiers,
    stored_encoder,
)
from octcadx.scans.volume import Volume
from octcadx.study.card import ModelCard
from octcadx.study.models import Model

# The logit of a class that the model never learnt. It gives a probability of 0, and fits float16.
_UNLEARNT_LOGIT = -1e4
_STRIPS_PER_CORE, _STRIPS_PER_GPU = 3, 16
# A batch covers at most the area of this many windows, which limits memory use.
_WINDOWS_PER_CORE, _WINDOWS_PER_GPU = 8, 64


class Scorer:
    """A loaded classifier, which gives a volume's class probabilities and its CAM."""

    def __init__(self, model: ModelSource, classes: Sequence[str], device: str = "auto") -> None:
        """`classes` are the study's classes, which may be more than the model has learnt."""
        card = self._card = model.card
        self._classes, self._outputs = len(classes), [classes.index(n) for n in card.classes]
        self._is_high_risk = [name in card.high_risk for name in card.classes]
        self._device = choose_device(device)
        weights = model.read_weights()
        self._networks = [n.to(self._device) for n in stored_classifiers(model, weights)]
        self._appearance = stored_appearance(weights)

    @torch.inference_mode()
    def predict(self, volume: Volume, grid: PatchGrid) -> Prediction:
        cells = self._networks[0].cells
        strip = cells, round(cells * grid.columns / grid.width)
        probabilities = torch.full((*grid.shape, self._classes), torch.nan)
        cam = torch.full((grid.shape[0], self._classes, *strip), torch.nan)
        frames = np.flatnonzero(grid.readable.any(axis=1)).tolist()
        spec, at_scale = _scaled_input(self._card, volume, grid)
        if self._card.task == "patches":
            score = partial(self._score_patches, volume, grid, spec, strip)
            results = map_on_cores(score, self._batches(frames), self._device.type)
            for frame, pair in zip(frames, flatten(results), strict=True):
                probabilities[frame], cam[frame] = pair
        elif frames:
            probabilities[:], cam[:] = self._score_volume(volume, grid, spec, strip)
        probabilities[~torch.from_numpy(grid.readable)] = torch.nan
        # A model with no record of its training frames finds every readable frame unfamiliar.
        prediction = Prediction(
            probabilities.numpy(),
            cam.half().numpy(),
            np.isin(range(len(cam)), frames),
            tops=np.array(grid.tops),
        )
        if not (self._appearance and frames):
            return prediction
        features = appearance_features(volume.frames, grid)
        offsets = self._appearance.offsets(features)
        unexplained = from_nearest_device(offsets, self._card.checked_devices)
        strange = is_out_of_distribution(unexplained) if at_scale else prediction.strange
        return replace(prediction, strange=strange, offset=np.median(offsets[frames], axis=0))

    def _batches(self, frames: list[int]) -> list[list[int]]:
        """Divide the frames evenly among the cores. Frames that are cropped first cost more."""
        on_cpu = self._device.type == "cpu"
        cores, size = (
            (torch.get_num_threads(), _STRIPS_PER_CORE) if on_cpu else (1, _STRIPS_PER_GPU)
        )
        size = size // _STRIPS_PER_CORE if self._card.crop_first else size
        count = min(cores * math.ceil(len(frames) / (cores * size)), len(frames))
        return list(map(list, divide(count, frames))) if frames else []

    def _score_patches(
        self,
        volume: Volume,
        grid: PatchGrid,
        spec: InputSpec,
        strip: tuple[int, int],
        frames: list[int],
    ) -> list[tuple[Tensor, Tensor]]:
        """Return each frame's probabilities and CAM."""
        limit = _WINDOWS_PER_CORE if self._device.type == "cpu" else _WINDOWS_PER_GPU

        def cut(frame: int) -> Iterator[Tile]:
            windows = [grid.window(frame, patch) for patch in range(grid.shape[1])]
            # The first tiles are cut now, in parallel, and the rest on demand.
            return spy(iter_tiles(volume.frames[frame], windows, spec), limit)[1]

        tiles, results, edges = flatten(parallel_map(cut, frames)), [], []
        for batch in constrained_batches(
            tiles, limit * spec.size, get_len=lambda tile: tile.pixels.shape[-1], strict=False
        ):
            results.append(self._maps(np.stack([tile.pixels for tile in batch])))
            edges += [tile.spans for tile in batch]
        edges = edges[: len(edges) // len(frames)]  # every frame has the same windows
        tile_index = torch.repeat_interleave(torch.tensor(list(map(len, edges))))
        spans = torch.from_numpy(np.concatenate(edges))
        sharpness = self._card.pooling_sharpness
        return [
            (
                self._probabilities(pool_windows(maps, tile_index, spans, sharpness)),
                self._cam(_mosaic(maps, grid, strip[1]) if len(maps) > 1 else maps[0], strip),
            )
            for maps in torch.cat(results).split(len(edges))
        ]

    def _score_volume(
        self, volume: Volume, grid: PatchGrid, spec: InputSpec, strip: tuple[int, int]
    ) -> tuple[Tensor, Tensor]:
        """Return the volume's probabilities, and its 3D CAM resampled to each frame's strip."""
        frames, rows, _ = volume.frames.shape
        maps = self._maps(stack_frames(volume.frames, grid.window(0, 0), spec)[None])
        by_frame = interpolate(maps, (frames, rows, strip[1]), mode="trilinear")[0].unbind(1)
        pairs = zip(by_frame, grid.tops, strict=True)
        cam = torch.stack(
            [self._cam(frame_map[:, top : top + grid.height], strip) for frame_map, top in pairs]
        )
        return self._probabilities(maps.flatten(2).mean(dim=2))[0], cam

    def _maps(self, pixels: np.ndarray) -> Tensor:
        """Return the networks' mean logits, of shape (tiles, outputs, ...)."""
        tiles = torch.from_numpy(pixels).to(self._device)
        return torch.stack([network.cam(tiles) for network in self._networks]).mean(dim=0).cpu()

    def _probabilities(self, logits: Tensor) -> Tensor:
        """(patches, the study's classes), with NaN for a patch that the model finds unusable."""
        probabilities = self._calibrated(logits).softmax(dim=1)
        unusable = is_unusable(logits, self._is_high_risk, self._card.temperature or 1)
        return probabilities.masked_fill(unusable[:, None], torch.nan)

    def _cam(self, maps: Tensor, shape: tuple[int, int]) -> Tensor:
        return self._calibrated(_resized(maps, shape)[None])[0]

    def _calibrated(self, logits: Tensor) -> Tensor:
        """(items, outputs, ...) → (items, the study's classes, ...)"""
        of_study = torch.full((len(logits), self._classes, *logits.shape[2:]), _UNLEARNT_LOGIT)
        learnt = without_unusable(logits, self._is_high_risk)
        of_study[:, self._outputs] = learnt / (self._card.temperature or 1)
        return of_study


class Segmenter:
    """A loaded segmentation model, which gives each pixel of a volume its region number."""

    def __init__(self, model: Model, device: str = "auto") -> None:
        card = self._card = model.card
        self._device = choose_device(device)
        weights = model.read_weights()
        network = UNet(stored_encoder(model.weights, card, weights), card.input, len(card.regions))
        load_stored(network, model, weights, ("encoder", "decoder", "head"))
        self._network = network.eval().to(self._device)

    @torch.inference_mode()
    def segment(self, volume: Volume, grid: PatchGrid) -> Segmentation:
        regions = np.empty(volume.frames.shape, np.uint8)
        spec = _scaled_input(self._card, volume, grid).spec
        for slab in frame_slabs(len(regions)):
            pixels = stack_frames(volume.frames[slab], grid.window(0, 0), spec)
            tiles = torch.from_numpy(pixels).to(self._device)
            if self._card.dimensions == 3:
                logits = self._network(tiles[None])[0].unbind(1)
            else:
                logits = [self._network(tile[None])[0] for tile in tiles.unbind(1)]
            for frame, maps in zip(slab, logits, strict=True):
                likeliest = _resized(maps, regions.shape[1:]).movedim(0, -1).max(dim=-1).indices
                regions[frame] = np.take(self._card.regions, likeliest.cpu().numpy())
        return Segmentation.of(regions)


def _scaled_input(card: ModelCard, volume: Volume, grid: PatchGrid) -> ScaledInput:
    size = WindowSize.of((grid.height, grid.width), volume.pixel_size)
    return at_training_scale(card.input, card.window_size, size, not card.has_fixed_size)


def _resized(maps: Tensor, shape: Sequence[int]) -> Tensor:
    return interpolate(maps[None], list(shape), mode="bilinear")[0]


def _mosaic(maps: Tensor, grid: PatchGrid, cells: int) -> Tensor:
    """Lay separately scored windows over their strip, averaging where they overlap."""
    total, cover = torch.zeros(*maps.shape[1:3], cells), torch.zeros(cells)
    for piece, left in zip(maps, grid.lefts, strict=True):
        start, stop = (round(edge * cells / grid.columns) for edge in (left, left + grid.width))
        total[..., start:stop] += interpolate(piece, stop - start, mode="linear")
        cover[start:stop] += 1
    return total / cover
