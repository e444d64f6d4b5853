"""The thesis's control: restore a crop of which nothing is hidden."""

import torch
from torch import Tensor

from octcadx.language import tr_noop
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.pretext.restoration import CorruptedBatch, RestorationTask


class Autoencoder(RestorationTask):
    caption = tr_noop("shown")

    def spoil(self, crops: Tensor, share: BatchShard) -> CorruptedBatch:
        return CorruptedBatch(crops, crops, torch.ones_like(crops[:, :1], dtype=torch.bool))


TASKS = {"autoencoder": Autoencoder}
