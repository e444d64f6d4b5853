"""Context restoration."""

from torch import Tensor

from octcadx.language import tr_noop
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.pretext.restoration import CorruptedBatch, RestorationTask

_SWAPS = 10
_SQUARES_ACROSS = 10


class ContextRestoration(RestorationTask):
    """Restores a crop in which ten pairs of small squares have been swapped."""

    caption = tr_noop("shuffled")

    def corrupt(self, crops: Tensor, shard: BatchShard) -> CorruptedBatch:
        corrupted, side = crops.clone(), crops.shape[-1] // _SQUARES_ACROSS
        positions = crops.shape[-1] - side + 1
        corners = (shard.uniform(_SWAPS, 4) * positions).long().tolist()
        for crop, swaps in zip(corrupted, corners, strict=True):
            for top, left, other_top, other_left in swaps:
                if max(abs(top - other_top), abs(left - other_left)) < side:
                    other_left = (left + positions // 2) % positions  # avoids an overlap
                square = crop[:, top : top + side, left : left + side]
                other = crop[:, other_top : other_top + side, other_left : other_left + side]
                square[:], other[:] = other.clone(), square.clone()
        return CorruptedBatch(corrupted, crops, (corrupted != crops).any(dim=1, keepdim=True))
