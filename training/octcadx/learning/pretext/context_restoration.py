"""Context restoration: swap two small squares, ten times, and put them back."""

from torch import Tensor

from octcadx.language import tr_noop
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.pretext.restoration import CorruptedBatch, RestorationTask

_SWAPS = 10
_SQUARES_ACROSS = 10


class ContextRestoration(RestorationTask):
    caption = tr_noop("shuffled")

    def spoil(self, crops: Tensor, share: BatchShard) -> CorruptedBatch:
        shown, side = crops.clone(), crops.shape[-1] // _SQUARES_ACROSS
        room = crops.shape[-1] - side + 1
        corners = (share.uniform(_SWAPS, 4) * room).long().tolist()
        for crop, swaps in zip(shown, corners, strict=True):
            for top, left, other_top, other_left in swaps:
                if max(abs(top - other_top), abs(left - other_left)) < side:
                    other_left = (left + room // 2) % room  # squares that overlap cannot swap
                one = crop[:, top : top + side, left : left + side]
                other = crop[:, other_top : other_top + side, other_left : other_left + side]
                one[:], other[:] = other.clone(), one.clone()
        return CorruptedBatch(shown, crops, (shown != crops).any(dim=1, keepdim=True))


TASKS = {"context-restoration": ContextRestoration}
