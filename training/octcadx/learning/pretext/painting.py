"""Out-painting hides all but some boxes of a crop, and in-painting hides the boxes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from octcadx.learning.data.shard import BatchShard
from octcadx.learning.pretext.restoration import CorruptedBatch, RestorationTask

_MOST_BOXES = 10


class Outpainting(RestorationTask):
    def spoil(self, crops: Tensor, share: BatchShard) -> CorruptedBatch:
        hidden = border_mask(crops.shape[2:], self.recipe.hidden_share, self.recipe.mask, share)
        return CorruptedBatch(crops.masked_fill(hidden[:, None], 0), crops, hidden[:, None])


class Inpainting(RestorationTask):
    def spoil(self, crops: Tensor, share: BatchShard) -> CorruptedBatch:
        hidden = hole_mask(crops.shape[2:], self.recipe.hidden_share, self.recipe.mask, share)
        return CorruptedBatch(crops.masked_fill(hidden[:, None], 0), crops, hidden[:, None])


def border_mask(shape: Sequence[int], hidden: float, kind: str, share: BatchShard) -> Tensor:
    """(tiles, *shape), true for as near to `hidden` of each as whole boxes allow, but no more."""
    return _highest(_box_distance(shape, kind, share, trim=hidden / 6), hidden)


def hole_mask(shape: Sequence[int], hidden: float, kind: str, share: BatchShard) -> Tensor:
    return _highest(-_box_distance(shape, kind, share, trim=(1 - hidden) / 6), hidden)


def _highest(field: Tensor, part: float) -> Tensor:
    ranked = field.flatten(1).sort(descending=True).values
    first_left_out = ranked[:, math.floor(part * ranked.shape[1])]
    return field > first_left_out.view(-1, *[1] * (field.ndim - 1))


def _box_distance(shape: Sequence[int], kind: str, share: BatchShard, trim: float) -> Tensor:
    """By how much the nearest box must grow to reach each pixel. Any level of it bounds boxes.

    In depth the boxes do not grow: each leaves out at most `trim` of the frames at either end.
    One frame of a shallow volume is too large a step to keep to a share.
    """
    frames, rows, columns = (1, *shape)[-3:]
    boxes = _MOST_BOXES if kind == "random" else 1
    used = (share.uniform() * boxes).long() + 1
    centres = 0.5 + share.signed(0.25 if kind == "random" else 0.1, boxes, 2)
    reaches = share.signed(0.5 if kind == "random" else 0.15, boxes, 2).exp()
    ends = (share.uniform(boxes, 2) * (math.floor(trim * frames) + 1)).long()

    def places(count: int) -> Tensor:
        return (torch.arange(count, device=used.device) + 0.5) / count

    down = (places(rows) - centres[..., :1]).abs() / reaches[..., :1]  # (tiles, boxes, rows)
    across = (places(columns) - centres[..., 1:]).abs() / reaches[..., 1:]
    depth = torch.arange(frames, device=used.device)
    nearest = torch.full((len(used), frames, rows, columns), torch.inf, device=used.device)
    for box in range(boxes):
        inside = (depth >= ends[:, box, :1]) & (depth < frames - ends[:, box, 1:])
        inside &= (box < used)[:, None]
        flat = down[:, box, None, :, None].maximum(across[:, box, None, None, :])
        nearest = nearest.minimum(torch.where(inside[..., None, None], flat, torch.inf))
    return nearest.view(len(used), *shape)


TASKS = {"outpainting": Outpainting, "inpainting": Inpainting}
