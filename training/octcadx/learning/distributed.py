"""The processes that share a run. Together they compute what one would, on the whole batch."""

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
    def __init__(self, config: RunConfig, by_torchrun: bool = False) -> None:
        """With several devices this starts the other processes, as copies of this one's command."""
        device, self.local_size, machines = choose_device(config.device), config.devices, 1
        if by_torchrun:
            self.local_size = int(os.environ["LOCAL_WORLD_SIZE"])
            machines = int(os.environ["WORLD_SIZE"]) // self.local_size
        present = {"cuda": torch.cuda.device_count(), "mps": 1}.get(device.type, self.local_size)
        if self.local_size > present:
            raise UserError(
                tr(
                    "{count} GPUs were asked for, and there are {present}.",
                    count=self.local_size,
                    present=present,
                )
            )
        self.size = self.local_size * machines
        several = DDPStrategy(
            broadcast_buffers=False,
            find_unused_parameters=True,
            process_group_backend="gloo" if os.name == "nt" else None,  # Windows has no NCCL
        )
        self.fabric = Fabric(
            accelerator=device.type,
            devices=self.local_size,
            num_nodes=machines,
            strategy=several if self.size > 1 else "auto",
            precision=choose_precision(device, config.precision),
            # Named, since inside a cluster's job Fabric would obey that job's variables.
            plugins=[TorchElasticEnvironment() if by_torchrun else LightningEnvironment()],
        )
        if self.size > 1:
            self.fabric.launch()
        self.device, self.rank = self.fabric.device, self.fabric.global_rank
        self.fell_back = False
        """Whether the run has left mixed precision for full precision."""

    @property
    def hardware(self) -> str:
        name = describe_device(self.device) + f" × {self.size}" * (self.size > 1)
        return tr("{hardware}, now in full precision", hardware=name) if self.fell_back else name

    @property
    def is_mixed(self) -> bool:
        return self.fabric.strategy.precision.precision != "32-true"

    def fall_back_to_full_precision(self) -> None:
        self.fabric.strategy.precision, self.fell_back = Precision(), True

    def all_agree(self, holds: bool) -> bool:
        """Whether something holds in every process."""
        return not self.total(torch.tensor(float(not holds), device=self.device)).item()

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over all processes, with gradients that flow back to each."""
        summed: Tensor = tensor if self.size == 1 else _Total.apply(tensor)
        return summed

    def sharing_batch_norm(self, shared: bool) -> AbstractContextManager[Any]:
        return _SharedBatchNorm() if shared else nullcontext()


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        summed = tensor.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(summed)
        return summed

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        return _Total.apply(*gradients)


class _SharedBatchNorm(TorchFunctionMode):
    """torch's SyncBatchNorm needs GPUs, and would drop the activation that timm's norms include."""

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
    others, shape = [0, *range(2, values.ndim)], [-1] + [1] * (values.ndim - 2)
    spread, centre = torch.var_mean(values.float(), others, correction=0)
    # In double, since the variance comes out as a small difference of large sums.
    spread, centre = spread.double(), centre.double()
    moments = torch.stack([torch.ones_like(centre), centre, spread + centre**2])
    count, sums, squares = _Total.apply(moments * (values.numel() // len(centre)))
    mean, variance = sums / count, squares / count - (sums / count) ** 2
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach().float(), momentum)
        running_var.lerp_((variance * count / (count - 1)).detach().float(), momentum)
    scale = (variance + eps).rsqrt().float() * (1 if weight is None else weight)
    normal: Tensor = (values - mean.float().view(shape)) * scale.view(shape)
    return (normal if bias is None else normal + bias.view(shape)).to(values.dtype)
