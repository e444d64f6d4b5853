"""Labelled tiles, cut once and kept on disk, so that memory does not grow with the study."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from octcadx.imaging.tiles import cut_tiles
from octcadx.learning import recipes
from octcadx.scans.volume import Volume
from octcadx.study.labels import Label


class Batch(NamedTuple):
    tiles: Tensor  # (tiles, rows, columns)
    owners: Tensor  # (windows,): the tile that each lies in
    spans: Tensor  # (windows, 2)
    targets: Tensor  # (windows,)


class Example(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    spans: Tensor
    answers: list[str]


class TileFile:
    def __init__(self, file: IO[bytes], size: int, crop_first: bool) -> None:
        self._file, self._size, self._crop_first = file, size, crop_first

    def add(self, volume: Volume, labels: Sequence[Label]) -> list[Example]:
        strips = defaultdict(list)
        for label in labels:
            strips[label.window._replace(left=0)].append(label.window)
        answers = {label.window: label.answer for label in labels}
        examples = []
        for strip, windows in strips.items():
            for tile in cut_tiles(
                volume.frames[strip.frame], windows, self._size, self._crop_first
            ):
                spans, named = torch.from_numpy(tile.spans), [answers[w] for w in tile.windows]
                examples.append(Example(self._file.seek(0, 2), tile.pixels.shape, spans, named))
                self._file.write(tile.pixels.astype(np.float16).tobytes())
        return examples

    def pixels(self, example: Example) -> Tensor:
        self._file.seek(example.offset)
        stored = np.frombuffer(self._file.read(2 * math.prod(example.shape)), np.float16)
        return torch.from_numpy(stored.astype(np.float32).reshape(example.shape))


class Examples:
    """Tiles in batches of one shape each."""

    def __init__(self, file: TileFile, examples: Sequence[Example], classes: Sequence[str]) -> None:
        self._file, self.classes, self.tiles = file, classes, len(examples)
        self._by_shape = defaultdict(list)
        for example in examples:
            self._by_shape[example.shape].append(example)
        self.targets = self._targets([e for same in self._by_shape.values() for e in same])
        """In the order of unshuffled batches."""

    def __len__(self) -> int:
        return sum(map(_batch_count, self._by_shape.values()))

    def batches(self, shuffle: bool) -> Iterator[Batch]:
        order = torch.randperm if shuffle else torch.arange
        # Batches are of even size: a last one of a single tile would upset batch norm.
        plan = [
            [same[index] for index in part.tolist()]
            for same in self._by_shape.values()
            for part in order(len(same)).tensor_split(_batch_count(same))
        ]
        for index in order(len(plan)).tolist():
            chosen = plan[index]
            yield Batch(
                torch.stack([self._file.pixels(example) for example in chosen]),
                torch.repeat_interleave(torch.tensor([len(e.answers) for e in chosen])),
                torch.cat([example.spans for example in chosen]),
                self._targets(chosen),
            )

    def class_weights(self) -> Tensor:
        """Halfway to equal classes, so that a rare one is learnt but not over-called."""
        counts = torch.bincount(self.targets, minlength=len(self.classes))
        weights = counts.float().rsqrt()
        return weights / weights[self.targets].mean()

    def _targets(self, examples: Sequence[Example]) -> Tensor:
        indices = [self.classes.index(name) for example in examples for name in example.answers]
        return torch.tensor(indices, dtype=torch.long)


def _batch_count(same: Sequence[Example]) -> int:
    rows, columns = same[0].shape
    return math.ceil(len(same) / max(recipes.BATCH_SQUARES * rows // columns, 1))
