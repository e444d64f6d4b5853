"""Which device to use, and at what precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from octcadx.errors import UserError


def choose_device(wanted: str = "auto") -> torch.device:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if wanted == "auto":
        wanted = next(name for name, found in present.items() if found)
    if not present[wanted]:
        raise UserError(f"This computer's torch finds no '{wanted}' device. Use 'auto' or 'cpu'.")
    return torch.device(wanted)


def has_fast_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make training repeatable, and leave the caller's random state as it was."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
    ):
        # All draws are made on the CPU, so that a seed means the same on every device.
        torch.default_generator.manual_seed(seed)
        yield
