"""One process's part of a batch, and the random numbers for its augmentations."""

import numpy as np
import torch
from torch import Tensor

from octcadx.learning.distributed import DistributedContext


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class BatchShard:
    """The slice of a batch that this process handles, with a seeded random generator.

    Random numbers are drawn for the whole batch and then sliced, so a tile's views do not depend on
    the number of processes. They depend only on the step, so a resumed run draws the same ones.
    """

    def __init__(
        self,
        seed: int,
        count: int,
        device: torch.device | str = "cpu",
        part: slice | None = None,
        distributed: DistributedContext | None = None,
    ) -> None:
        self.count, self.part = count, part or slice(0, count)
        self._device, self._distributed = device, distributed
        self._generator = torch.Generator(device).manual_seed(seed)

    def uniform(self, *shape: int) -> Tensor:
        """Return random numbers from 0 to 1, of shape (this process's tiles, *shape)."""
        drawn = torch.rand(self.count, *shape, generator=self._generator, device=self._device)
        return drawn[self.part]

    def normal(self, *shape: int) -> Tensor:
        """Like `uniform`, but from the standard normal distribution."""
        drawn = torch.randn(self.count, *shape, generator=self._generator, device=self._device)
        return drawn[self.part]

    def signed(self, limit: float, *shape: int) -> Tensor:
        """Like `uniform`, but from -`limit` to `limit`."""
        return (self.uniform(*shape) * 2 - 1) * limit

    def gather(self, local: Tensor) -> Tensor:
        """Join every process's rows: (this process's tiles, ...) → (the batch's tiles, ...)."""
        if self._distributed is None:
            return local
        whole = local.new_zeros(self.count, *local.shape[1:])
        whole[self.part] = local
        return self._distributed.all_reduce(whole)
