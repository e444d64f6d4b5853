"""The one training loop. A method is its batches and its loss."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment
from torch import Tensor, nn

from octcadx.errors import UserError
from octcadx.learning.hardware import has_fast_bfloat16
from octcadx.progress import Progress, Step


def train(
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    schedule: torch.optim.lr_scheduler.LRScheduler,
    loss_of: Callable[[nn.Module, Any], Tensor],
    batches: Iterable[Any],
    steps: int,
    device: torch.device,
    progress: Progress,
) -> None:
    fabric = Fabric(
        accelerator=device.type,
        devices=1,
        precision="bf16-mixed" if has_fast_bfloat16(device) else "32-true",
        # One process, even inside a cluster's job, whose variables Fabric would otherwise obey.
        plugins=[LightningEnvironment()],
    )
    running, stepper = fabric.setup(network, optimiser)
    running.train()
    for step, batch in enumerate(batches, 1):
        loss = loss_of(running, fabric.to_device(batch))
        if not math.isfinite(value := loss.item()):
            raise UserError("Training diverged, and no model was made. Try another seed.")
        stepper.zero_grad()
        fabric.backward(loss)
        stepper.step()
        schedule.step()
        progress(Step("Training", step, steps, value))
    network.eval()
