"""Choosing the device and the precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import psutil
import torch

from octcadx.errors import UserError
from octcadx.language import tr, tr_noop

PrecisionName = Literal["32-true", "bf16-mixed", "16-mixed"]
OUT_OF_MEMORY = tr_noop(
    "Even the smallest batch does not fit in memory. Choose a smaller backbone or size."
)


def choose_device(wanted: str = "auto") -> torch.device:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if wanted == "auto":
        wanted = next(name for name, available in present.items() if available)
    if not present[wanted]:
        raise UserError(
            tr(
                "PyTorch cannot find a '{wanted}' device on this "
                "computer. Set the device to 'auto' or 'cpu'.",
                wanted=wanted,
            )
        )
    return torch.device(wanted)


def gpu_names() -> list[str]:
    """Return the GPUs' identifiers, in the form that CUDA_VISIBLE_DEVICES takes."""
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(number) for number in range(count)]


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return tr("Apple's GPU") if device.type == "mps" else tr("the CPU")


def choose_precision(device: torch.device, wanted: str = "auto") -> PrecisionName:
    """'auto' gives mixed precision only with hardware support, as emulation is far slower."""
    if wanted == "full" or device.type == "mps":
        return "32-true"
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16-mixed"
        has_tensor_cores = torch.cuda.get_device_capability(device)[0] >= 7
        return "16-mixed" if has_tensor_cores or wanted == "mixed" else "32-true"
    # oneDNN does the arithmetic, and ONEDNN_MAX_CPU_ISA may stop it from using the CPU's bf16.
    native = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return "bf16-mixed" if native or wanted == "mixed" else "32-true"


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return int(torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory())
    return int(psutil.virtual_memory().available)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make training repeatable, and leave the caller's random state as it was."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
    ):
        torch.default_generator.manual_seed(seed)
        yield
