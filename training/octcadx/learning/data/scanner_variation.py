"""Augmentations that imitate other scanners, so that a classifier does not depend on its own.

Tiles are first brought to grey levels from 0 to 1, and are normalised again at the end. So a view
differs from its tile as another device's scan of the same tissue would.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from octcadx.imaging.inputs import InputSpec
from octcadx.learning.data.augmentations import blur, moved_spans
from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.networks.classifier import column_weights
from octcadx.learning.recipes.recipe import ScannerVariation

_EPSILON = 1e-6
_PADDING = 0.98  # Brighter pixels are white padding or glare, and not tissue.
_SAMPLE_STEP = 37  # Every so many pixels are enough for a percentile.
_FADED = 0.6
_SHIFT, _MIN_ZOOM = 0.09, 0.8
_SHADOW_HALF_WIDTH, _WIDE_SHADOW = (0.04, 0.24), 3


class TileFlags(NamedTuple):
    """What the labels say about each whole tile. An unlabelled part may hold anything."""

    has_lesion: Tensor
    is_benign: Tensor
    """Whether low-risk windows cover all of the tile."""


def tile_flags(batch: Batch, high_risk: Tensor, low_risk: Tensor) -> TileFlags:
    """`high_risk` and `low_risk` have a flag for each window."""
    inside = (column_weights(batch.spans, batch.tiles.shape[-1]) > 0).float()
    empty = inside.new_zeros(len(batch.tiles), inside.shape[1])
    high, low = (
        empty.index_add(0, batch.tile_index, inside * x[:, None]) > 0 for x in (high_risk, low_risk)
    )
    return TileFlags(high.any(dim=1), low.all(dim=1) & ~high.any(dim=1))


def vary_scanner(
    batch: Batch, spec: InputSpec, ranges: ScannerVariation, known: TileFlags, shard: BatchShard
) -> Batch:
    """Return a random view of each tile."""
    is_grey, tiles = (
        spec.channels[0] == "grey",
        _fade(batch.tiles, ranges.fade, known.is_benign, shard),
    )
    if is_grey:
        tiles[:, 0] = _min_max(tiles[:, 0])
    top, bottom = _tissue_rows(tiles[:, 0] if is_grey else torch.ones_like(tiles[:, 0]))
    moved = _resample(batch._replace(tiles=tiles), top, bottom, ranges, shard)
    if is_grey:  # LBP codes do not depend on intensity
        grey = _add_shadows(moved.tiles[:, 0], ranges.shadows, known.has_lesion, shard)
        grey = _vary_display(grey, ranges, shard)
        if spec.scaling == "z-score":
            std, mean = torch.std_mean(grey, (1, 2), keepdim=True)
            gain, offset = shard.signed(ranges.gain, 1, 1).exp(), shard.signed(ranges.gain, 1, 1)
            moved.tiles[:, 0] = (grey - mean) / (std + _EPSILON) * gain + offset
        else:
            moved.tiles[:, 0] = _min_max(grey)
    return moved


def _fade(tiles: Tensor, limit: float, benign: Tensor, shard: BatchShard) -> Tensor:
    """Blend a low-risk tile into some tiles, which puts faint lesions in other surroundings."""
    if not limit:
        return tiles.clone()
    others, is_benign = shard.gather(tiles), shard.gather(benign.float())
    partners = (shard.uniform(shard.count) * is_benign).argmax(dim=1)
    weight = limit * shard.uniform() * (shard.uniform() < _FADED) * is_benign[partners]
    return tiles.lerp(others[partners], weight.view(-1, 1, 1, 1))


def _min_max(grey: Tensor) -> Tensor:
    low, high = grey.amin((1, 2), keepdim=True), grey.amax((1, 2), keepdim=True)
    return (grey - low) / (high - low + _EPSILON)


def _between(shard: BatchShard, low: float | Tensor, high: float | Tensor) -> Tensor:
    """A random number for each tile, of shape (tiles, 1, 1)."""
    return low + (high - low) * shard.uniform(1, 1)


def _percentile(grey: Tensor, fraction: float) -> Tensor:
    return grey.flatten(1)[:, ::_SAMPLE_STEP].quantile(fraction, dim=1)[:, None, None]


def _coordinates(grey: Tensor) -> tuple[Tensor, Tensor]:
    """The centres of the rows and of the columns, from -1 to 1."""
    down, across = ((torch.arange(n, device=grey.device) * 2 + 1) / n - 1 for n in grey.shape[-2:])
    return down[:, None], across


def _tissue_rows(grey: Tensor) -> tuple[Tensor, Tensor]:
    """The top and the bottom, from -1 to 1, of the rows that hold nearly all of the signal."""
    profile = (grey * (grey < _PADDING)).mean(dim=2)
    signal = (profile - profile.quantile(0.3, dim=1, keepdim=True)).clamp(min=0) ** 2 + 1e-12
    above = signal.cumsum(dim=1) / signal.sum(dim=1, keepdim=True)
    top, bottom = (
        2 * (above < part).float().mean(dim=1)[:, None, None] - 1 for part in (0.01, 0.99)
    )
    return top, bottom


def _resample(
    batch: Batch, top: Tensor, bottom: Tensor, ranges: ScannerVariation, shard: BatchShard
) -> Batch:
    """Zoom in depth and in width separately, tilt and bend. The tissue stays in the view."""
    rows, columns = batch.tiles.shape[-2:]
    narrow = min(rows / columns, 1)  # A wide tile is moved less, to keep its outer windows.
    moves = shard.uniform(1, 1) >= ranges.unmoved
    mirror = torch.where(shard.uniform(1, 1) < 0.5, -1, 1)
    squeeze = _between(shard, 0, math.log(ranges.squeeze))
    width = mirror * ((shard.signed(ranges.width_zoom * narrow, 1, 1) + squeeze) * moves).exp()
    across = shard.signed(_SHIFT * narrow, 1, 1) * moves
    half = (bottom - top) / 2
    least = half.clamp(1 / ranges.depth_zoom, 0.9).log()
    depth = (_between(shard, least, -math.log(_MIN_ZOOM)) * moves).exp()
    centre = top + half + shard.signed(0.7, 1, 1) * (depth - half).clamp(min=0.05)
    slack = (1 - depth).abs() + _SHIFT
    tilt = shard.signed(ranges.tilt, 1, 1) * moves
    bend = shard.signed(ranges.bend, 1, 1) * moves

    # Whole columns move up or down, because an A-scan is always vertical.
    y, x = _coordinates(batch.tiles)
    y = centre.clamp(-slack, slack) * moves + depth * (y + tilt * x + bend * (x**2 - 1 / 3))
    grid = torch.stack([(across + width * x).expand_as(y), y], dim=-1)
    tiles = functional.grid_sample(batch.tiles, grid, "bilinear", "reflection", align_corners=False)
    return batch._replace(tiles=tiles, spans=moved_spans(batch, across.flatten(), width.flatten()))


def _add_shadows(grey: Tensor, rate: float, has_lesion: Tensor, shard: BatchShard) -> Tensor:
    """Darken a band of columns. Where there is a lesion, the band is too narrow to hide it."""
    y, x = _coordinates(grey)
    narrow = min(len(y) / len(x), 1)
    is_wide = (shard.uniform(1, 1) < 0.5) & ~has_lesion[:, None, None]
    half = _between(shard, *_SHADOW_HALF_WIDTH) * narrow * torch.where(is_wide, _WIDE_SHADOW, 1)
    inward = half - (x - shard.signed(1.1, 1, 1)).abs()
    band = (inward / (_between(shard, 0.005, 0.04) * narrow)).sigmoid()
    is_bright = grey.mean(dim=2) > grey.mean(dim=(1, 2))[:, None]
    start = y[is_bright.float().argmax(dim=1)][..., None] + _between(shard, -0.1, 0.03)
    darkness = _between(shard, 0.4, 1.3).clamp(max=1) * (shard.uniform(1, 1) < rate)
    signal = (grey - _percentile(grey, 0.15)).clamp(min=0)
    return grey - signal * darkness * band * ((y - start) * 60).sigmoid()


def _vary_display(grey: Tensor, ranges: ScannerVariation, shard: BatchShard) -> Tensor:
    """Vary the sharpness, gamma, noise, black level and white level."""

    def sometimes(rate: float = ranges.rate) -> Tensor:
        return shard.uniform(1, 1) < rate

    blurred = blur(grey, shard.uniform() * ranges.blur, sometimes().flatten())
    grey = torch.where(sometimes(0.2), 2 * grey - blurred, blurred)
    grey = grey.clamp(0, 1) ** (shard.signed(ranges.gamma, 1, 1) * sometimes()).exp()

    # Coarse noise is what is left of speckle, or of JPEG's blocks, after scaling down.
    rows, columns = grey.shape[-2:]
    small = shard.normal(1, rows // 2, columns // 2)
    coarse = 1.5 * functional.interpolate(small, (rows, columns), mode="bilinear")[:, 0]
    noise = shard.normal(rows, columns).lerp(coarse, shard.uniform(1, 1))
    mostly_in_the_dark = 1 - shard.uniform(1, 1) * (2 * grey).clamp(max=1)
    grey = grey + noise * mostly_in_the_dark * _between(shard, 0, ranges.noise) * sometimes()

    std, mean = torch.std_mean(grey, (1, 2), keepdim=True)
    black = (_percentile(grey, 0.3) + ranges.black * std) * shard.uniform(1, 1) * sometimes()
    white = torch.where(sometimes(0.7 * ranges.rate), mean + std * _between(shard, 1.5, 4), 2)
    return grey.clamp(black, white)
