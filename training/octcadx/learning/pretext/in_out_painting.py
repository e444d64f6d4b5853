"""Out-painting and in-painting, and their random masks."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from octcadx.learning.data.shard import BatchShard
from octcadx.learning.pretext.restoration import CorruptedBatch, RestorationTask

_MAX_BOXES = 10


class Outpainting(RestorationTask):
    """Restores a crop in which everything outside some boxes is hidden."""

    def corrupt(self, crops: Tensor, shard: BatchShard) -> CorruptedBatch:
        hidden = border_mask(crops.shape[2:], self.recipe.hidden_share, self.recipe.mask, shard)
        return CorruptedBatch(crops.masked_fill(hidden[:, None], 0), crops, hidden[:, None])


class Inpainting(RestorationTask):
    """Restores a crop in which some boxes are hidden."""

    def corrupt(self, crops: Tensor, shard: BatchShard) -> CorruptedBatch:
        hidden = hole_mask(crops.shape[2:], self.recipe.hidden_share, self.recipe.mask, shard)
        return CorruptedBatch(crops.masked_fill(hidden[:, None], 0), crops, hidden[:, None])


def border_mask(shape: Sequence[int], hidden: float, kind: str, shard: BatchShard) -> Tensor:
    """Return masks of shape (tiles, *shape) that are true outside some boxes.

    Each mask covers as nearly the fraction `hidden` as whole boxes allow, and never more.
    """
    return _highest(_box_distance(shape, kind, shard, trim=hidden / 6), hidden)


def hole_mask(shape: Sequence[int], hidden: float, kind: str, shard: BatchShard) -> Tensor:
    """Like `border_mask`, but the masks are true inside the boxes."""
    return _highest(-_box_distance(shape, kind, shard, trim=(1 - hidden) / 6), hidden)


def _highest(field: Tensor, fraction: float) -> Tensor:
    ranked = field.flatten(1).sort(descending=True).values
    threshold = ranked[:, math.floor(fraction * ranked.shape[1])]
    return field > threshold.view(-1, *[1] * (field.ndim - 1))


def _box_distance(shape: Sequence[int], kind: str, shard: BatchShard, trim: float) -> Tensor:
    """Return how much the nearest box must grow to reach each pixel. Any threshold gives boxes.

    The boxes do not grow in depth, because one frame of a shallow volume is too large a step to
    reach an exact fraction. Each box leaves out at most `trim` of the frames at either end.
    """
    frames, rows, columns = (1, *shape)[-3:]
    boxes = _MAX_BOXES if kind == "random" else 1
    used = (shard.uniform() * boxes).long() + 1
    centres = 0.5 + shard.signed(0.25 if kind == "random" else 0.1, boxes, 2)
    radii = shard.signed(0.5 if kind == "random" else 0.15, boxes, 2).exp()
    ends = (shard.uniform(boxes, 2) * (math.floor(trim * frames) + 1)).long()

    def pixel_centres(count: int) -> Tensor:
        return (torch.arange(count, device=used.device) + 0.5) / count

    down = (pixel_centres(rows) - centres[..., :1]).abs() / radii[..., :1]  # (tiles, boxes, rows)
    across = (pixel_centres(columns) - centres[..., 1:]).abs() / radii[..., 1:]
    depth = torch.arange(frames, device=used.device)
    nearest = torch.full((len(used), frames, rows, columns), torch.inf, device=used.device)
    for box in range(boxes):
        inside = (depth >= ends[:, box, :1]) & (depth < frames - ends[:, box, 1:])
        inside &= (box < used)[:, None]
        flat = down[:, box, None, :, None].maximum(across[:, box, None, None, :])
        nearest = nearest.minimum(torch.where(inside[..., None, None], flat, torch.inf))
    return nearest.view(len(used), *shape)
