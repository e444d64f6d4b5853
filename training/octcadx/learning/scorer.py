"""A stored model, loaded to score volumes."""

from collections.abc import Sequence

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.fx.experimental.optimization import fuse
from torch.nn.functional import interpolate

from octcadx.diagnosis.prediction import Prediction
from octcadx.errors import UserError
from octcadx.imaging.grid import Grid
from octcadx.imaging.tiles import FEATURE_STRIDE, Tile, cut_tiles
from octcadx.learning.hardware import choose_device
from octcadx.learning.network import Classifier, pool_windows
from octcadx.scans.volume import Volume
from octcadx.study.models import Model

# The logit of a class that the model never learnt: a probability of 0 that float16 can hold.
_NEVER = -1e4


class Scorer:
    def __init__(self, model: Model, classes: Sequence[str], device: str = "auto") -> None:
        """`classes` are the study's, which may be more than the model has learnt."""
        self._card, self._classes = model.card, len(classes)
        self._outputs = [classes.index(name) for name in self._card.classes]
        self._device = choose_device(device)
        network = Classifier(self._card.backbone, len(self._outputs))
        try:
            network.load_state_dict(load_file(model.weights))
        except (SafetensorError, RuntimeError, OSError) as error:
            raise UserError(
                f"{model.weights}: missing or damaged. Choose another model."
            ) from error
        network.encoder = fuse(network.encoder.eval(), inplace=True)  # folds batch norm away
        self._network = network.to(self._device)

    @torch.inference_mode()
    def predict(self, volume: Volume, grid: Grid) -> Prediction:
        frames, patches = grid.shape
        cells = self._card.input_size // FEATURE_STRIDE
        strip_cells = round(cells * grid.columns / grid.width)
        probabilities = torch.full((frames, patches, self._classes), torch.nan)
        cam = torch.full((frames, self._classes, cells, strip_cells), torch.nan)
        for frame in np.flatnonzero(grid.readable.any(axis=1)).tolist():
            windows = [grid.window(frame, patch) for patch in range(patches)]
            tiles = cut_tiles(
                volume.frames[frame], windows, self._card.input_size, self._card.crop_first
            )
            maps = self._maps(tiles)
            owners = torch.repeat_interleave(torch.tensor([len(tile.spans) for tile in tiles]))
            spans = torch.from_numpy(np.concatenate([tile.spans for tile in tiles]))
            probabilities[frame] = pool_windows(maps, owners, spans).softmax(dim=1)
            cam[frame] = maps[0] if len(tiles) == 1 else _mosaic(maps, grid, strip_cells)
        probabilities[~torch.from_numpy(grid.readable)] = torch.nan
        return Prediction(probabilities.numpy(), cam.half().numpy())

    def _maps(self, tiles: Sequence[Tile]) -> Tensor:
        """(tiles, the study's classes, rows, columns) calibrated logits."""
        pixels = torch.from_numpy(np.stack([tile.pixels for tile in tiles])).to(self._device)
        learnt = self._network.cam(pixels).cpu() / (self._card.temperature or 1)
        maps = torch.full((len(tiles), self._classes, *learnt.shape[2:]), _NEVER)
        maps[:, self._outputs] = learnt
        return maps


def _mosaic(maps: Tensor, grid: Grid, cells: int) -> Tensor:
    """Lay separately scored windows over their strip, averaging where they overlap."""
    total, cover = torch.zeros(*maps.shape[1:3], cells), torch.zeros(cells)
    for piece, left in zip(maps, grid.lefts, strict=True):
        start, stop = (round(edge * cells / grid.columns) for edge in (left, left + grid.width))
        total[..., start:stop] += interpolate(piece, stop - start, mode="linear")
        cover[start:stop] += 1
    return total / cover
