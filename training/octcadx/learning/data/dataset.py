"""Tiles, cut once and kept on disk, so that memory does not grow with the study."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from octcadx.imaging.tiles import Planes

UNKNOWN = -1
"""In a mask, a pixel that nobody has painted or checked."""
WHOLE_WIDTH = np.array([[0, 1]], np.float32)


class TrainingTile(NamedTuple):
    pixels: Planes
    spans: NDArray[np.float32] = WHOLE_WIDTH
    answers: Sequence[str] = ()
    """One for each span."""
    mask: NDArray[np.int16] | None = None


class TileRecord(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    spans: NDArray[np.float32]
    answers: Sequence[str]
    regions: dict[int, int]
    """The mask's count of pixels for each region number."""


class Batch(NamedTuple):
    tiles: Tensor  # (tiles, channels, rows, columns); in 3D, frames come before rows
    owners: Tensor  # (windows,): the tile that each lies in
    spans: Tensor  # (windows, 2)
    targets: Tensor  # (windows,) class indices
    masks: Tensor | None = None  # as tiles, without the channels


class TileFile:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def add(self, cut: TrainingTile) -> TileRecord:
        offset, regions = self._file.seek(0, 2), {}
        self._file.write(cut.pixels.astype(np.float16).tobytes())
        if cut.mask is not None:
            self._file.write(cut.mask.tobytes())
            counts = np.bincount(cut.mask[cut.mask != UNKNOWN]).tolist()
            regions = {number: count for number, count in enumerate(counts) if count}
        return TileRecord(offset, cut.pixels.shape, cut.spans, cut.answers, regions)

    def read(self, example: TileRecord) -> tuple[Tensor, Tensor | None]:
        self._file.seek(example.offset)
        pixels = self._next(example.shape, torch.float16)
        return pixels, self._next(example.shape[1:], torch.int16) if example.regions else None

    def _next(self, shape: tuple[int, ...], kind: torch.dtype) -> Tensor:
        stored = bytearray(self._file.read(kind.itemsize * math.prod(shape)))
        return torch.frombuffer(stored, dtype=kind).view(shape)


class TileDataset:
    """Tiles in batches of one shape each."""

    def __init__(
        self, file: TileFile, examples: Sequence[TileRecord], classes: Sequence[str], batch: int
    ) -> None:
        self._file, self.all, self.classes, self._batch = file, examples, classes, batch
        self._by_shape = defaultdict(list)
        for example in examples:
            self._by_shape[example.shape].append(example)
        self.steps = sum(map(self._batch_count, self._by_shape.values()))

    def plan(self, seed: int) -> list[list[TileRecord]]:
        """One epoch's batches. They are of even size: a last one of one would upset batch norm."""
        order = np.random.default_rng(seed).permutation
        batches = [
            [same[index] for index in part]
            for same in self._by_shape.values()
            for part in np.array_split(order(len(same)), self._batch_count(same))
        ]
        return [batches[index] for index in order(len(batches))]

    def load(self, chosen: Sequence[TileRecord], device: torch.device | str) -> Batch:
        pixels, masks = zip(*map(self._file.read, chosen), strict=True)
        return Batch(
            torch.stack(pixels).to(device).float(),
            torch.repeat_interleave(torch.tensor([len(e.spans) for e in chosen])).to(device),
            torch.from_numpy(np.concatenate([example.spans for example in chosen])).to(device),
            self.targets(chosen).to(device),
            None if masks[0] is None else torch.stack(masks).to(device).long(),
        )

    def targets(self, examples: Sequence[TileRecord]) -> Tensor:
        indices = [self.classes.index(name) for example in examples for name in example.answers]
        return torch.tensor(indices, dtype=torch.long)

    def _batch_count(self, same: Sequence[TileRecord]) -> int:
        first = same[0]
        strip = len(first.shape) == 3 and not first.regions
        tiles = max(self._batch * first.shape[-2] // first.shape[-1], 1) if strip else self._batch
        count = math.ceil(len(same) / tiles)
        return max(min(count, len(same) // 2), 1) if tiles > 1 else count
