"""The autoencoder, which is the control in the thesis."""

import torch
from torch import Tensor

from octcadx.language import tr_noop
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.pretext.restoration import CorruptedBatch, RestorationTask


class Autoencoder(RestorationTask):
    """Reconstructs a crop in which nothing is hidden."""

    caption = tr_noop("input")

    def corrupt(self, crops: Tensor, shard: BatchShard) -> CorruptedBatch:
        return CorruptedBatch(crops, crops, torch.ones_like(crops[:, :1], dtype=torch.bool))
