"""Random augmentations, computed on the device. Windows and masks move with their pixels."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.recipes.recipe import Augmentations, Recipe

_BLUR_RADIUS = 4


def augment(batch: Batch, recipe: Recipe, shard: BatchShard) -> Batch:
    """Apply a random affine transform, resizing and intensity changes to each tile."""
    if recipe.views is None:
        return batch
    moved = _random_affine(batch, recipe.views, shard)
    tiles = moved.tiles
    if (scale := recipe.views.scale) < 1:
        size = [16 * round(side * scale / 16) for side in tiles.shape[-2:]]
        tiles = functional.interpolate(tiles, size, mode="bilinear", antialias=True)
    if recipe.input.channels[0] == "grey":  # LBP codes do not depend on intensity
        tiles[:, 0] = _random_intensity(tiles[:, 0], recipe.views, shard)
    return moved._replace(tiles=tiles)


def _random_affine(batch: Batch, views: Augmentations, shard: BatchShard) -> Batch:
    count, (rows, columns) = len(batch.tiles), batch.tiles.shape[-2:]

    def random_sign(allowed: bool) -> Tensor:
        return torch.where(shard.uniform() < 0.5 * allowed, -1, 1)

    # A wide tile is moved less, so that its outer windows stay in the view.
    narrow = min(rows / columns, 1)
    mirror, flip, moves = (
        random_sign(True),
        random_sign(views.upside_down),
        shard.uniform() >= views.unmoved,
    )
    tilt = shard.signed(views.tilt * narrow) * moves
    low, high = (math.log(side) * narrow for side in views.sides)
    side = ((low + (high - low) * shard.uniform()) * moves).exp()
    slack = (1 - side).clamp(min=0) * views.roams
    across = shard.signed(1) * moves * (views.shift * narrow + slack)
    down = shard.signed(1) * moves * (views.shift + slack)
    cos, sin, aspect = side * tilt.cos(), side * tilt.sin(), columns / rows
    # Maps the view's coordinates to the tile's. Both run from -1 to 1.
    to_tile = torch.stack(
        [cos * mirror, -sin * flip / aspect, across, sin * mirror * aspect, cos * flip, down], 1
    ).view(count, 2, 3)
    grid = functional.affine_grid(to_tile, [count, 1, rows, columns], align_corners=False)

    def resample(planes: Tensor, mode: str) -> Tensor:
        flat = planes.reshape(count, -1, rows, columns).float()
        moved = functional.grid_sample(flat, grid, mode, "reflection", align_corners=False)
        return moved.view(planes.shape).to(planes.dtype)

    spans = moved_spans(batch, across, cos * mirror)
    masks = None if batch.masks is None else resample(batch.masks, "nearest")
    return batch._replace(tiles=resample(batch.tiles, "bilinear"), spans=spans, masks=masks)


def moved_spans(batch: Batch, shift: Tensor, scale: Tensor) -> Tensor:
    """The windows' edges in views whose column x shows the tile's column `shift + scale * x`."""
    edges = (batch.spans * 2 - 1 - shift[batch.tile_index, None]) / scale[batch.tile_index, None]
    edges = (edges.sort(dim=1).values + 1) / 2
    # A narrow window that has left the view keeps the nearest sliver, so that its mean exists.
    return torch.stack([edges[:, 0].clamp(0, 0.99), edges[:, 1].clamp(0.01, 1)], dim=1)


def _random_intensity(grey: Tensor, views: Augmentations, shard: BatchShard) -> Tensor:
    pixel_axes, per_tile = tuple(range(1, grey.ndim)), (1,) * (grey.ndim - 1)
    std, mean = torch.std_mean(grey, pixel_axes, keepdim=True)
    if views.blur:
        grey = blur(grey, shard.uniform() * views.blur, shard.uniform() < 0.5)
    if views.gamma:
        grey = (grey - grey.amin(pixel_axes, keepdim=True)) ** shard.signed(
            views.gamma, *per_tile
        ).exp()
        new_std, new_mean = torch.std_mean(grey, pixel_axes, keepdim=True)
        grey = (grey - new_mean) * std / (new_std + 1e-6) + mean
    if views.noise:
        grey = grey + shard.signed(views.noise, *grey.shape[1:]) * shard.uniform(*per_tile) * std
    if views.gain:
        gain, offset = (
            shard.signed(views.gain, *per_tile).exp(),
            shard.signed(views.gain, *per_tile),
        )
        grey = (grey - mean) * gain + mean + offset * std
    return grey


def blur(grey: Tensor, sigmas: Tensor, selected: Tensor) -> Tensor:
    offsets = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, device=grey.device)
    gaussians = (-0.5 * (offsets / (sigmas * selected + 1e-3)[:, None]) ** 2).softmax(dim=1)
    blurred = functional.pad(grey[None], [_BLUR_RADIUS] * 4, mode="reflect")
    for kernels in (gaussians[:, None, None], gaussians[:, None, :, None]):
        blurred = functional.conv2d(blurred, kernels, groups=len(grey))
    return blurred[0]
