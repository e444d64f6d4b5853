"""From a training set's scans to the tiles that each kind of work learns from."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from more_itertools import spy
from PIL import Image

from octcadx.errors import UserError
from octcadx.imaging.appearance import AppearanceFeatures, AppearanceModel, appearance_features
from octcadx.imaging.grid import PatchWindow
from octcadx.imaging.threads import CORES, prefetch
from octcadx.imaging.tiles import iter_tiles, slabs, stack, whole_frame, whole_frame_shape
from octcadx.language import tr
from octcadx.learning.data.dataset import UNKNOWN, TileFile, TileRecord, TrainingTile
from octcadx.learning.recipes.recipe import Recipe
from octcadx.progress import ProgressCallback, track_progress
from octcadx.scans.volume import Volume
from octcadx.splits.training_set import TrainingSet, TrainingTarget
from octcadx.study.scans import Scan
from octcadx.study.study import Study

_READERS = min(CORES, 8)
_LOOKS_OF_A_SCAN = 3
_TILES_AHEAD = 256


@dataclass(frozen=True)
class TileExtractor:
    study: Study
    chosen: TrainingSet
    recipe: Recipe
    _looks: dict[Scan, AppearanceFeatures] = field(default_factory=dict)

    def cut_all(
        self, file: TileFile, progress: ProgressCallback
    ) -> tuple[dict[Scan, list[TileRecord]], list[str]]:
        """The tiles of each scan that has any, and a message for each that cannot be read."""
        scans, tiles, faults = list(self.chosen.labelled), {}, []
        told = track_progress(scans, tr("Reading scans"), progress)
        for scan, cuts in zip(told, prefetch(self._cut, scans, _READERS), strict=True):
            try:
                if examples := [file.add(cut) for cut in cuts.result()]:
                    tiles[scan] = examples
            except UserError as error:
                faults.append(tr("Left out {error}", error=error))
        return tiles, faults

    def appearance(self) -> AppearanceModel | None:
        """Of the frames that were cut for a classifier, if any of them was readable."""
        looks = [self._looks[scan] for scan in self.chosen.labelled if scan in self._looks]
        patients = len({scan.owner for scan in self._looks})
        return AppearanceModel.of(np.concatenate(looks), patients) if looks else None

    def _cut(self, scan: Scan) -> Iterator[TrainingTile]:
        """The first tiles are cut now. The rest are cut as they are stored, to bound memory."""
        cutter = {
            "patches": self._patches,
            "volumes": self._volume,
            "segmentation": self._masked,
            "pretraining": self._stacks if self.recipe.dimensions == 3 else self._readable,
        }[self.chosen.work]
        volume, targets = self.study.scans.read(scan), self.chosen.labelled[scan]
        if self.chosen.work in ("patches", "volumes"):
            self._note_looks(scan, volume, targets)
        return spy(cutter(volume, targets), _TILES_AHEAD)[1]

    def _note_looks(self, scan: Scan, volume: Volume, targets: list[TrainingTarget]) -> None:
        learnt = sorted({t.window.frame for t in targets if t.window}) or range(scan.frames)
        spaced = np.linspace(0, len(learnt) - 1, _LOOKS_OF_A_SCAN).round().astype(int)
        some = sorted({learnt[place] for place in spaced})
        grid = self.study.settings.grid(volume, some)
        if grid.readable.any():
            self._looks[scan] = appearance_features(volume.frames[some], grid)[
                grid.readable.any(axis=1)
            ]

    def _patches(self, volume: Volume, targets: list[TrainingTarget]) -> Iterator[TrainingTile]:
        answers = {target.window: target.answer for target in targets if target.window}
        strips = defaultdict(list)
        for window in answers:
            strips[window._replace(left=0)].append(window)
        for strip, windows in strips.items():
            for tile in iter_tiles(volume.frames[strip.frame], windows, self.recipe.input):
                yield TrainingTile(
                    tile.pixels, tile.spans, [answers[window] for window in tile.windows]
                )

    def _readable(self, volume: Volume, _: list[TrainingTarget]) -> Iterator[TrainingTile]:
        grid, form = self.study.settings.grid(volume), self.recipe.input._replace(crop_first=True)
        for frame, readable in enumerate(grid.readable):
            windows: list[PatchWindow] = []
            for patch in np.flatnonzero(readable).tolist():
                apart = not windows or grid.lefts[patch] >= windows[-1].left + grid.width
                if apart or self.recipe.overlapping:
                    windows.append(grid.window(frame, patch))
            for tile in iter_tiles(volume.frames[frame], windows, form):
                yield TrainingTile(tile.pixels)

    def _stacks(self, volume: Volume, _: list[TrainingTarget]) -> Iterator[TrainingTile]:
        grid = self.study.settings.grid(volume)
        for slab in slabs(len(volume.frames)):
            if grid.readable[slab].any():
                yield TrainingTile(stack(volume.frames[slab], grid.window(0, 0), self.recipe.input))

    def _volume(self, volume: Volume, targets: list[TrainingTarget]) -> Iterator[TrainingTile]:
        grid = self.study.settings.grid(volume)
        if grid.readable.any():
            pixels = stack(volume.frames, grid.window(0, 0), self.recipe.input)
            yield TrainingTile(pixels, answers=[targets[0].answer])

    def _masked(self, volume: Volume, targets: list[TrainingTarget]) -> Iterator[TrainingTile]:
        frames, form = volume.frames, self.recipe.input
        window = self.study.settings.grid(volume).window(0, 0)
        shape = whole_frame_shape(frames.shape[1:], window, form)
        masks, known = np.full((len(frames), *shape), UNKNOWN, np.int16), set()
        for target in targets:
            frame, mask = self.study.masks.read(target.mask or 0)
            small = Image.fromarray(mask).resize(shape[::-1], Image.Resampling.NEAREST)
            masks[frame] = np.asarray(small)
            known.add(frame)
        if self.recipe.dimensions == 2:
            for frame in sorted(known):
                yield TrainingTile(whole_frame(frames[frame], window, form), mask=masks[frame])
            return
        for slab in slabs(len(frames)):
            if known.intersection(slab):
                yield TrainingTile(stack(frames[slab], window, form), mask=masks[slab])
