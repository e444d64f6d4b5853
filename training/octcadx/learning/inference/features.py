"""The patch features that the live model learns from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from octcadx.imaging.grid import PatchGrid, PatchWindow
from octcadx.imaging.inputs import InputSpec
from octcadx.imaging.tiles import cut_tiles
from octcadx.labelling.cache import ENCODER, ScanFeatures
from octcadx.learning.cores import map_on_cores
from octcadx.learning.data.augmentations import augment
from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.hardware import choose_device
from octcadx.learning.networks.classifier import pool_windows
from octcadx.learning.networks.folded import FoldedResNet
from octcadx.learning.networks.weights import find_weights, pretrained_encoder
from octcadx.learning.recipes.default import PATCHES
from octcadx.learning.recipes.recipe import Augmentations
from octcadx.scans.volume import Volume

_INPUT = InputSpec(224, crop_first=False)
_DRIFT_RECIPE = replace(
    PATCHES, views=Augmentations(tilt=0.25, sides=(0.78, 1.16), shift=0.2, gamma=0.4, noise=0.4)
)
_VIEWS = 2


class FeatureExtractor:
    """Runs a frozen pretrained ResNet over frames, and pools its feature maps for each window."""

    def __init__(self, weights: Path | None = None, device: str = "auto") -> None:
        encoder = pretrained_encoder(ENCODER, _INPUT, find_weights(ENCODER, weights))
        self._device = choose_device(device)
        self._network = FoldedResNet(ENCODER, encoder.state_dict()).to(self._device)
        self._empty = np.empty((0, 3 * sum(s["num_chs"] for s in encoder.feature_info[-2:])), "f2")

    @torch.inference_mode()
    def extract(self, volume: Volume, grid: PatchGrid, with_drifts: bool) -> ScanFeatures:
        """Extract the readable patches' features. Drifts come from the middle readable frame."""
        frames = np.flatnonzero(grid.readable.any(axis=1)).tolist()

        def extract_frame(frame: int) -> tuple[Sequence[PatchWindow], np.ndarray, list[np.ndarray]]:
            windows = [grid.window(frame, n) for n in np.flatnonzero(grid.readable[frame]).tolist()]
            (tile,) = cut_tiles(volume.frames[frame], windows, _INPUT)
            pixels, spans = (torch.from_numpy(a).to(self._device) for a in tile[:2])
            if with_drifts and frame == frames[len(frames) // 2]:
                plain, *augmented = self._with_views(pixels, spans, int(volume.digest[:8], 16))
                return windows, plain, [view - plain for view in augmented]
            return windows, self._pooled(self._batch(pixels, spans, 1)), []

        results = map_on_cores(extract_frame, frames, self._device.type)
        return ScanFeatures(
            np.array([window for windows, _, _ in results for window in windows], np.int32).reshape(
                -1, 5
            ),
            np.vstack([self._empty, *(features for _, features, _ in results)]),
            np.vstack([self._empty, *(drift for _, _, drifts in results for drift in drifts)]),
        )

    def _with_views(self, pixels: Tensor, spans: Tensor, seed: int) -> list[np.ndarray]:
        copies = self._batch(pixels, spans, 1 + _VIEWS)
        views = augment(copies, _DRIFT_RECIPE, BatchShard(seed, 1 + _VIEWS, self._device))
        views.tiles[0], views.spans[: len(spans)] = pixels, spans
        return np.split(self._pooled(views), 1 + _VIEWS)

    def _batch(self, pixels: Tensor, spans: Tensor, copies: int) -> Batch:
        tile_index = torch.arange(copies, device=self._device).repeat_interleave(len(spans))
        return Batch(
            pixels.repeat(copies, 1, 1, 1), tile_index, spans.repeat(copies, 1), tile_index
        )

    def _pooled(self, batch: Batch) -> np.ndarray:
        """Pool the mean, SD and column peaks. Tissue fills few rows, so the mean is not enough."""
        pooled = []
        for maps in self._network.maps(batch.tiles)[1:]:
            mean, square, peak = (
                pool_windows(values, batch.tile_index, batch.spans)
                for values in (maps, maps.square(), maps.amax(dim=2, keepdim=True))
            )
            pooled += [mean, (square - mean.square()).clamp(min=0).sqrt(), peak]
        return torch.cat(pooled, dim=1).half().cpu().numpy()
