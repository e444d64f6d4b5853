"""Random crops that show tissue, because restoring empty background teaches nothing."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from octcadx.learning.data.augmentations import augment
from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.recipes.recipe import Recipe

_STEP = 8
_MIN_TISSUE = 0.5
"""A crop needs this fraction of the bright pixels that the tile's fullest crop has."""


def tissue_crops(batch: Batch, recipe: Recipe, shard: BatchShard) -> Tensor:
    tiles = augment(batch, recipe, shard).tiles
    side = min(recipe.crop, *tiles.shape[-2:])
    level = tiles[:, :1].flatten(1, -3).mean(dim=1, keepdim=True)
    bright = level > level.mean(dim=(2, 3), keepdim=True)
    filled = avg_pool2d(avg_pool2d(bright.float(), _STEP), side // _STEP, stride=1)[:, 0]
    eligible = filled >= _MIN_TISSUE * filled.amax(dim=(1, 2), keepdim=True)
    picks = (shard.uniform(*filled.shape[1:]) + eligible).flatten(1).argmax(dim=1).tolist()
    corners = [[_STEP * cell for cell in divmod(pick, filled.shape[2])] for pick in picks]
    return torch.stack(
        [tile[..., y : y + side, x : x + side] for tile, (y, x) in zip(tiles, corners, strict=True)]
    )
