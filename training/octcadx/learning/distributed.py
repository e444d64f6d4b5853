"""Data-parallel training. Together, the processes compute what one would on the whole batch."""

import logging
import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins import Precision
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_fabric.strategies import DDPStrategy
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.learning.hardware import choose_device, choose_precision, describe_device
from octcadx.runs.config import RunConfig

# Fabric announces its precision and its processes on the user's terminal.
logging.getLogger("lightning_fabric").setLevel(logging.WARNING)


class DistributedContext:
    """This process's device, precision and rank, and its link to the run's other processes."""

    def __init__(self, config: RunConfig, by_torchrun: bool = False) -> None:
        """With several devices, this starts the other processes as copies of the current one."""
        device, self.local_world_size, machines = choose_device(config.device), config.devices, 1
        if by_torchrun:
            self.local_world_size = int(os.environ["LOCAL_WORLD_SIZE"])
            machines = int(os.environ["WORLD_SIZE"]) // self.local_world_size
        gpus = {"cuda": torch.cuda.device_count(), "mps": 1}
        present = gpus.get(device.type, self.local_world_size)
        if self.local_world_size > present:
            raise UserError(
                tr(
                    "The run asks for {count} GPUs, but this computer "
                    "has {present}. Lower the number of devices.",
                    count=self.local_world_size,
                    present=present,
                )
            )
        self.world_size = self.local_world_size * machines
        ddp = DDPStrategy(
            broadcast_buffers=False,
            find_unused_parameters=True,
            process_group_backend="gloo" if os.name == "nt" else None,  # Windows has no NCCL
        )
        self.fabric = Fabric(
            accelerator=device.type,
            devices=self.local_world_size,
            num_nodes=machines,
            strategy=ddp if self.world_size > 1 else "auto",
            precision=choose_precision(device, config.precision),
            # Explicit, or inside a cluster job Fabric would follow that job's variables.
            plugins=[TorchElasticEnvironment() if by_torchrun else LightningEnvironment()],
        )
        if self.world_size > 1:
            self.fabric.launch()
        self.device, self.rank = self.fabric.device, self.fabric.global_rank
        self.fell_back = False
        """Whether the run has left mixed precision for full precision."""

    @property
    def hardware(self) -> str:
        """A description of the devices, for progress messages."""
        name = describe_device(self.device)
        if self.world_size > 1:
            name += f" × {self.world_size}"
        return tr("{hardware}, now in full precision", hardware=name) if self.fell_back else name

    @property
    def is_mixed(self) -> bool:
        return self.fabric.strategy.precision.precision != "32-true"

    def fall_back_to_full_precision(self) -> None:
        self.fabric.strategy.precision, self.fell_back = Precision(), True

    def all_agree(self, condition: bool) -> bool:
        """Return whether `condition` is true in every process."""
        return not self.all_reduce(torch.tensor(float(not condition), device=self.device)).item()

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Sum a tensor over all processes. Gradients flow back to each process."""
        summed: Tensor = tensor if self.world_size == 1 else _AllReduce.apply(tensor)
        return summed

    def sync_batch_norm(self, enabled: bool) -> AbstractContextManager[Any]:
        return _SyncBatchNorm() if enabled else nullcontext()


class _AllReduce(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        summed = tensor.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(summed)
        return summed

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        return _AllReduce.apply(*gradients)


class _SyncBatchNorm(TorchFunctionMode):
    """Makes batch norm use the statistics of all processes.

    torch's SyncBatchNorm needs GPUs, and would drop the activation that timm's norm layers include.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.batch_norm and kwargs["training"]:
            return _batch_norm(*args, **kwargs)
        return func(*args, **(kwargs or {}))


def _batch_norm(
    values: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    axes, shape = [0, *range(2, values.ndim)], [-1] + [1] * (values.ndim - 2)
    local_variance, local_mean = torch.var_mean(values.float(), axes, correction=0)
    # Double precision, because the variance is a small difference of large sums.
    local_variance, local_mean = local_variance.double(), local_mean.double()
    moments = torch.stack([torch.ones_like(local_mean), local_mean, local_variance + local_mean**2])
    count, sums, squares = _AllReduce.apply(moments * (values.numel() // len(local_mean)))
    mean, variance = sums / count, squares / count - (sums / count) ** 2
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach().float(), momentum)
        running_var.lerp_((variance * count / (count - 1)).detach().float(), momentum)
    scale = (variance + eps).rsqrt().float() * (1 if weight is None else weight)
    normalised: Tensor = (values - mean.float().view(shape)) * scale.view(shape)
    return (normalised if bias is None else normalised + bias.view(shape)).to(values.dtype)
