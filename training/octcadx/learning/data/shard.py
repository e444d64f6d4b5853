"""One process's share of a batch, and the random numbers that go with it."""

import numpy as np
import torch
from torch import Tensor

from octcadx.learning.distributed import DistributedContext


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class BatchShard:
    """Numbers are drawn for the whole batch and then cut, so a tile's views do not depend on who
    makes them. They follow from the step alone, so a resumed run draws them again."""

    def __init__(
        self,
        seed: int,
        count: int,
        device: torch.device | str = "cpu",
        part: slice | None = None,
        team: DistributedContext | None = None,
    ) -> None:
        self.count, self.part = count, part or slice(0, count)
        self._device, self._team = device, team
        self._generator = torch.Generator(device).manual_seed(seed)

    def uniform(self, *shape: int) -> Tensor:
        """(own tiles, *shape), from 0 to 1."""
        drawn = torch.rand(self.count, *shape, generator=self._generator, device=self._device)
        return drawn[self.part]

    def signed(self, limit: float, *shape: int) -> Tensor:
        return (self.uniform(*shape) * 2 - 1) * limit

    def gather(self, own: Tensor) -> Tensor:
        """(own tiles, ...) → (all the batch's tiles, ...)"""
        if self._team is None:
            return own
        whole = own.new_zeros(self.count, *own.shape[1:])
        whole[self.part] = own
        return self._team.total(whole)
