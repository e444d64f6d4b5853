"""Random views of tiles, made on the device. Windows and masks move with their pixels."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.recipes.recipe import Augmentations, Recipe

_BLUR_REACH = 4


def augment(batch: Batch, recipe: Recipe, share: BatchShard) -> Batch:
    """Each tile moved, shrunk and relit, within the recipe's limits."""
    if recipe.views is None:
        return batch
    moved = _move(batch, recipe.views, share)
    tiles = moved.tiles
    if (scale := recipe.views.scale) < 1:
        size = [16 * round(side * scale / 16) for side in tiles.shape[-2:]]
        tiles = functional.interpolate(tiles, size, mode="bilinear", antialias=True)
    if recipe.input.channels[0] == "grey":  # texture codes do not change with the light
        tiles[:, 0] = _relight(tiles[:, 0], recipe.views, share)
    return moved._replace(tiles=tiles)


def _move(batch: Batch, views: Augmentations, share: BatchShard) -> Batch:
    count, (rows, columns) = len(batch.tiles), batch.tiles.shape[-2:]

    def coin(allowed: bool) -> Tensor:
        return torch.where(share.uniform() < 0.5 * allowed, -1, 1)

    # A wide tile moves less across, so that its outer windows stay in sight.
    narrow = min(rows / columns, 1)
    mirror, upend, moves = coin(True), coin(views.upside_down), share.uniform() >= views.unmoved
    tilt = share.signed(views.tilt * narrow) * moves
    least, most = (math.log(side) * narrow for side in views.sides)
    side = ((least + (most - least) * share.uniform()) * moves).exp()
    room = (1 - side).clamp(min=0) * views.roams
    across = share.signed(1) * moves * (views.shift * narrow + room)
    down = share.signed(1) * moves * (views.shift + room)
    cos, sin, aspect = side * tilt.cos(), side * tilt.sin(), columns / rows
    # From a place in the view to its place in the tile, both running from -1 to 1.
    to_tile = torch.stack(
        [cos * mirror, -sin * upend / aspect, across, sin * mirror * aspect, cos * upend, down], 1
    ).view(count, 2, 3)
    places = functional.affine_grid(to_tile, [count, 1, rows, columns], align_corners=False)

    def resample(planes: Tensor, mode: str) -> Tensor:
        flat = planes.reshape(count, -1, rows, columns).float()
        moved = functional.grid_sample(flat, places, mode, "reflection", align_corners=False)
        return moved.view(planes.shape).to(planes.dtype)

    edges = (batch.spans * 2 - 1 - across[batch.owners, None]) / (cos * mirror)[batch.owners, None]
    edges = (edges.sort(dim=1).values + 1) / 2
    # A narrow window that has left the view keeps the nearest sliver, so that its mean exists.
    spans = torch.stack([edges[:, 0].clamp(0, 0.99), edges[:, 1].clamp(0.01, 1)], dim=1)
    masks = None if batch.masks is None else resample(batch.masks, "nearest")
    return batch._replace(tiles=resample(batch.tiles, "bilinear"), spans=spans, masks=masks)


def _relight(grey: Tensor, views: Augmentations, share: BatchShard) -> Tensor:
    pixel_axes, each = tuple(range(1, grey.ndim)), (1,) * (grey.ndim - 1)
    spread, mean = torch.std_mean(grey, pixel_axes, keepdim=True)
    if views.blur:
        grey = _blur(grey, share.uniform() * views.blur, share.uniform() < 0.5)
    if views.gamma:
        grey = (grey - grey.amin(pixel_axes, keepdim=True)) ** share.signed(
            views.gamma, *each
        ).exp()
        bent_spread, bent_mean = torch.std_mean(grey, pixel_axes, keepdim=True)
        grey = (grey - bent_mean) * spread / (bent_spread + 1e-6) + mean
    if views.noise:
        grey = grey + share.signed(views.noise, *grey.shape[1:]) * share.uniform(*each) * spread
    if views.gain:
        gain, offset = share.signed(views.gain, *each).exp(), share.signed(views.gain, *each)
        grey = (grey - mean) * gain + mean + offset * spread
    return grey


def _blur(grey: Tensor, sigmas: Tensor, chosen: Tensor) -> Tensor:
    offsets = torch.arange(-_BLUR_REACH, _BLUR_REACH + 1, device=grey.device)
    bells = (-0.5 * (offsets / (sigmas * chosen + 1e-3)[:, None]) ** 2).softmax(dim=1)
    blurred = functional.pad(grey[None], [_BLUR_REACH] * 4, mode="reflect")
    for kernels in (bells[:, None, None], bells[:, None, :, None]):
        blurred = functional.conv2d(blurred, kernels, groups=len(grey))
    return blurred[0]
