"""The training tiles. They are kept on disk, so that memory use does not grow with the study."""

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
"""The value of a mask's pixel that nobody has painted or checked."""
FULL_WIDTH = np.array([[0, 1]], np.float32)


class TrainingTile(NamedTuple):
    """A network input that was cut from a scan, with its labels or its mask."""

    pixels: Planes
    spans: NDArray[np.float32] = FULL_WIDTH
    """Each window's left and right edge, as fractions of the tile's width."""
    labels: Sequence[str] = ()
    """The class of each window."""
    mask: NDArray[np.int16] | None = None


class TileRecord(NamedTuple):
    """The position of a tile in a `TileFile`, and all about the tile except its pixels."""

    offset: int
    shape: tuple[int, ...]
    spans: NDArray[np.float32]
    labels: Sequence[str]
    regions: dict[int, int]
    """The number of the mask's pixels that have each region number."""


class Batch(NamedTuple):
    """Tiles of one shape, on the device, with their windows and targets."""

    tiles: Tensor  # (tiles, channels, rows, columns); in 3D, frames come before rows
    tile_index: Tensor  # (windows,): the tile that each window lies in
    spans: Tensor  # (windows, 2)
    targets: Tensor  # (windows,) class indices
    masks: Tensor | None = None  # shaped like the tiles, without the channel axis


class TileFile:
    """A scratch file of tiles and masks."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def add(self, tile: TrainingTile) -> TileRecord:
        offset, regions = self._file.seek(0, 2), {}
        self._file.write(tile.pixels.astype(np.float16).tobytes())
        if tile.mask is not None:
            self._file.write(tile.mask.tobytes())
            counts = np.bincount(tile.mask[tile.mask != UNKNOWN]).tolist()
            regions = {number: count for number, count in enumerate(counts) if count}
        return TileRecord(offset, tile.pixels.shape, tile.spans, tile.labels, regions)

    def read(self, record: TileRecord) -> tuple[Tensor, Tensor | None]:
        self._file.seek(record.offset)
        pixels = self._next(record.shape, torch.float16)
        return pixels, self._next(record.shape[1:], torch.int16) if record.regions else None

    def _next(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        stored = bytearray(self._file.read(dtype.itemsize * math.prod(shape)))
        return torch.frombuffer(stored, dtype=dtype).view(shape)


class TileDataset:
    """A set of tiles, served in batches whose tiles all have the same shape."""

    def __init__(
        self, file: TileFile, records: Sequence[TileRecord], classes: Sequence[str], batch_size: int
    ) -> None:
        self._file, self._batch_size = file, batch_size
        self.records, self.classes = records, classes
        self._by_shape = defaultdict(list)
        for record in records:
            self._by_shape[record.shape].append(record)
        self.steps_per_epoch = sum(map(self._batch_count, self._by_shape.values()))

    def with_records(self, records: Sequence[TileRecord]) -> TileDataset:
        return TileDataset(self._file, records, self.classes, self._batch_size)

    def batches(self, seed: int) -> list[list[TileRecord]]:
        """Return one epoch's shuffled batches.

        Their sizes are nearly equal, because a last batch of one tile would upset batch norm.
        """
        order = np.random.default_rng(seed).permutation
        batches = [
            [same_shape[index] for index in part]
            for same_shape in self._by_shape.values()
            for part in np.array_split(order(len(same_shape)), self._batch_count(same_shape))
        ]
        return [batches[index] for index in order(len(batches))]

    def load(self, records: Sequence[TileRecord], device: torch.device | str) -> Batch:
        pixels, masks = zip(*map(self._file.read, records), strict=True)
        spans = [record.spans for record in records]
        return Batch(
            torch.stack(pixels).to(device).float(),
            torch.repeat_interleave(torch.tensor(list(map(len, spans)))).to(device),
            torch.from_numpy(np.concatenate(spans)).to(device),
            self.targets(records).to(device),
            None if masks[0] is None else torch.stack(masks).to(device).long(),
        )

    def targets(self, records: Sequence[TileRecord]) -> Tensor:
        indices = [self.classes.index(name) for record in records for name in record.labels]
        return torch.tensor(indices, dtype=torch.long)

    def _batch_count(self, same_shape: Sequence[TileRecord]) -> int:
        first = same_shape[0]
        tiles = self._batch_size
        if len(first.shape) == 3 and not first.regions:  # a wide strip counts as several patches
            tiles = max(tiles * first.shape[-2] // first.shape[-1], 1)
        count = math.ceil(len(same_shape) / tiles)
        return max(min(count, len(same_shape) // 2), 1) if tiles > 1 else count
