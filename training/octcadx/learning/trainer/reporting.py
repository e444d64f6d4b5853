"""What a run tells its user: the loss, the time left, and a picture of what the task sees."""

import io
import json
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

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
from octcadx.study.runs import Run, RunHeld

_DAY = 86_400
_TRIAL_STEPS = 4
_TIMED_STEPS = 200
_PREVIEW_SECONDS = 10


class ProgressReporter:
    def __init__(
        self,
        run: Run,
        task: TrainingTask[Any],
        examples: TileDataset,
        team: DistributedContext,
        progress: ProgressCallback,
    ) -> None:
        self._run, self._task, self._examples, self._team = run, task, examples, team
        self._progress = progress
        self._times = deque[float](maxlen=_TIMED_STEPS)
        self._next_preview, self._warned = 0.0, run.warned.exists()

    def stepped(
        self, done: int, total: int, loss: float, checked: float | None, batch: Sequence[TileRecord]
    ) -> None:
        if self._team.rank:
            return
        if done == total or time.monotonic() > self._next_preview:
            self._write_preview(batch[:1], done)
            self._next_preview = time.monotonic() + _PREVIEW_SECONDS
        # Timed from the end of the first step, which is slow on a GPU.
        self._times.append(time.monotonic())
        timed, hardware = len(self._times) - 1, self._team.hardware
        left = (self._times[-1] - self._times[0]) / timed * (total - done) if timed else None
        self._progress(
            ProgressUpdate(
                tr("Training on {hardware}", hardware=hardware), done, total, loss, checked, left
            )
        )
        allowed = self._run.config.allow_long or self._warned
        if timed == _TRIAL_STEPS - 1 and left and left > _DAY and not allowed:
            self._run.warned.touch()
            raise RunHeld(
                tr(
                    "'{name}' could take {time} on {hardware}, so it is held. Choose fewer epochs, "
                    "a smaller backbone or a GPU; or resume it to go ahead.",
                    name=self._run.name,
                    time=format_duration(left),
                    hardware=hardware,
                )
            )

    @torch.no_grad()
    def _write_preview(self, tiles: Sequence[TileRecord], seed: int) -> None:
        task, device = self._task.eval(), self._team.device
        lesson = task.prepare(
            self._examples.load(tiles, device), BatchShard(seed, len(tiles), device)
        )
        pictures, captions, panels = task.pictures(lesson), [], []
        # Past the first, channels are shown only where there is room.
        for channel, kind in enumerate(task.recipe.input.channels[: 1 + (len(pictures) < 3)]):
            captions += [caption + " (LBP)" * (kind == "lbp") for caption in pictures]
            panels += _grey_levels([picture[channel] for picture in pictures.values()])
        png, text = io.BytesIO(), PngInfo()
        text.add_text("captions", json.dumps(captions))
        Image.fromarray(torch.cat(panels, dim=1).numpy()).save(png, "PNG", pnginfo=text)
        with suppress(PermissionError):  # on Windows, while a window is reading the last one
            atomic_write(self._run.preview, png.getvalue())


def _grey_levels(planes: list[Tensor]) -> list[Tensor]:
    """On one scale, so that they can be compared. A stack shows its middle frame."""
    flat = torch.stack([plane[len(plane) // 2] if plane.ndim == 3 else plane for plane in planes])
    low, high = flat.min(), flat.max()
    return list(((flat - low) / (high - low + 1e-9) * 255).byte().cpu())
