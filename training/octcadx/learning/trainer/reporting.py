"""Progress reports during training."""

import io
import json
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from octcadx.files import atomic_write
from octcadx.language import tr
from octcadx.learning.data.dataset import TileDataset, TileRecord
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.distributed import DistributedContext
from octcadx.learning.tasks.base import TrainingTask
from octcadx.progress import ProgressCallback, ProgressUpdate, format_duration
from octcadx.study.runs import Run, RunNeedsConfirmation

_DAY = 86_400
_TRIAL_STEPS = 4
_TIMED_STEPS = 200
_PREVIEW_SECONDS = 10


class StepsAround(NamedTuple):
    """The steps of the run's earlier stages, and those planned for its later stages."""

    before: int
    after: int


class ProgressReporter:
    """Reports the loss and the time left, and writes a preview of the task's input.

    It also holds a run that would take more than a day, until the user resumes it.
    """

    def __init__(
        self,
        run: Run,
        task: TrainingTask[Any],
        dataset: TileDataset,
        distributed: DistributedContext,
        progress: ProgressCallback,
        around: StepsAround,
    ) -> None:
        self._run, self._task, self._dataset, self._distributed = run, task, dataset, distributed
        self._progress, self._around = progress, around
        self._times = deque[float](maxlen=_TIMED_STEPS)
        self._next_preview, self._warned = 0.0, run.warning_marker.exists()

    def report_step(
        self,
        done: int,
        total: int,
        loss: float,
        validation_loss: float | None,
        batch: Sequence[TileRecord],
    ) -> None:
        if self._distributed.rank:
            return
        done, total = self._around.before + done, total + sum(self._around)
        if done == total or time.monotonic() > self._next_preview:
            self._write_preview(batch[:1], done)
            self._next_preview = time.monotonic() + _PREVIEW_SECONDS
        # Timed from the end of the first step, which is slow on a GPU.
        self._times.append(time.monotonic())
        timed, hardware = len(self._times) - 1, self._distributed.hardware
        seconds_left = (
            (self._times[-1] - self._times[0]) / timed * (total - done) if timed else None
        )
        self._progress(
            ProgressUpdate(
                tr("Training on {hardware}", hardware=hardware),
                done,
                total,
                loss,
                validation_loss,
                seconds_left,
            )
        )
        allowed = self._run.config.allow_long or self._warned
        if timed == _TRIAL_STEPS - 1 and seconds_left and seconds_left > _DAY and not allowed:
            self._run.warning_marker.touch()
            raise RunNeedsConfirmation(
                tr(
                    "The run '{name}' could take {time} on {hardware}, "
                    "so it is on hold. Choose fewer epochs, a smaller "
                    "backbone or a GPU. To run it anyway, resume it.",
                    name=self._run.name,
                    time=format_duration(seconds_left),
                    hardware=hardware,
                )
            )

    @torch.no_grad()
    def _write_preview(self, tiles: Sequence[TileRecord], seed: int) -> None:
        task, device = self._task.eval(), self._distributed.device
        inputs = task.prepare(
            self._dataset.load(tiles, device), BatchShard(seed, len(tiles), device)
        )
        previews, captions, panels = task.previews(inputs), [], []
        # The second channel is shown only if there is room.
        for channel, kind in enumerate(task.recipe.input.channels[: 2 if len(previews) < 3 else 1]):
            captions += [f"{caption} (LBP)" if kind == "lbp" else caption for caption in previews]
            panels += _grey_levels([image[channel] for image in previews.values()])
        png, text = io.BytesIO(), PngInfo()
        text.add_text("captions", json.dumps(captions))
        Image.fromarray(torch.cat(panels, dim=1).numpy()).save(png, "PNG", pnginfo=text)
        with suppress(PermissionError):  # on Windows, while the plugin reads the old file
            atomic_write(self._run.preview, png.getvalue())


def _grey_levels(planes: list[Tensor]) -> list[Tensor]:
    """Convert planes to 8 bits on one common scale. A 3D stack gives its middle frame."""
    flat = torch.stack([plane[len(plane) // 2] if plane.ndim == 3 else plane for plane in planes])
    low, high = flat.min(), flat.max()
    return list(((flat - low) / (high - low + 1e-9) * 255).byte().cpu())
