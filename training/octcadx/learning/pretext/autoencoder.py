"""The thesis's control: restore a crop of which nothing is hidden."""

import torch
from torch import Tensor

from octcadx.language import later
from octcadx.learning.pretext.restoration import Restoration, Spoilt
from octcadx.learning.share import Share


class Autoencoder(Restoration):
    caption = later("shown")

    def spoil(self, crops: Tensor, share: Share) -> Spoilt:
        return Spoilt(crops, crops, torch.ones_like(crops[:, :1], dtype=torch.bool))


TASKS = {"autoencoder": Autoencoder}
