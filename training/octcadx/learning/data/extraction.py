"""Extracting training tiles from scans."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from more_itertools import spy
from PIL import Image

from octcadx.errors import UserError
from octcadx.imaging.appearance import AppearanceFeatures, AppearanceModel, appearance_features
from octcadx.imaging.grid import PatchWindow
from octcadx.imaging.inputs import InputSpec
from octcadx.imaging.scale import WindowSize, at_training_scale, usual_size
from octcadx.imaging.threads import CORES, prefetch
from octcadx.imaging.tiles import (
    frame_slabs,
    iter_tiles,
    stack_frames,
    whole_frame,
    whole_frame_shape,
)
from octcadx.language import tr
from octcadx.learning.data.dataset import UNKNOWN, TileFile, TileRecord, TrainingTile
from octcadx.learning.networks.backbones import fixed_size
from octcadx.learning.recipes.recipe import Recipe
from octcadx.progress import ProgressCallback, track_progress
from octcadx.scans.volume import Volume
from octcadx.splits.training_set import TargetsByScan, TrainingSet, TrainingTarget
from octcadx.study.scans import Scan
from octcadx.study.study import Study

_READERS = min(CORES, 8)
_APPEARANCE_FRAMES = 3
_TILES_AHEAD = 256
_SCALE_SAMPLE = 9
_MIN_UNUSABLE = 5


@dataclass(frozen=True)
class TileExtractor:
    """Cuts a training set's scans into the tiles that its task learns from."""

    study: Study
    training_set: TrainingSet
    recipe: Recipe
    _appearances: dict[Scan, AppearanceFeatures] = field(default_factory=dict)

    @property
    def has_unusable(self) -> bool:
        """Whether the run learns to recognise unusable patches."""
        count = sum(map(len, self.training_set.unusable.values()))
        return self.recipe.learns_unusable and count >= _MIN_UNUSABLE

    @cached_property
    def window_size(self) -> WindowSize | None:
        """The usual size of a window, judged from a sample of the scans."""
        scans, sizes = list(self.training_set.labelled), []
        for scan in scans[:: math.ceil(len(scans) / _SCALE_SAMPLE) or 1]:
            with suppress(UserError):  # it is reported when its tiles are cut
                sizes.append(self._size_of(self.study.scans.read(scan)))
        return usual_size(sizes)

    @cached_property
    def _targets(self) -> TargetsByScan:
        data = self.training_set
        return data.with_unusable() if self.has_unusable else data.labelled

    def _size_of(self, volume: Volume) -> WindowSize:
        return WindowSize.of(self.study.settings.window_shape(volume), volume.pixel_size)

    def _spec_for(self, volume: Volume) -> InputSpec:
        """Scans of several devices are all brought to the usual scale."""
        can_zoom = not fixed_size(self.recipe.backbone)
        size = self._size_of(volume)
        return at_training_scale(self.recipe.input, self.window_size, size, can_zoom).spec

    def extract_all(
        self, file: TileFile, progress: ProgressCallback
    ) -> tuple[dict[Scan, list[TileRecord]], list[str]]:
        """Return the tiles of each scan that has any, and a message for each unreadable scan."""
        scans, tiles, errors = list(self._targets), {}, []
        self.window_size  # noqa: B018  (before the threads need it)
        tracked = track_progress(scans, tr("Reading scans"), progress)
        for scan, future in zip(tracked, prefetch(self._extract, scans, _READERS), strict=True):
            try:
                if records := [file.add(tile) for tile in future.result()]:
                    tiles[scan] = records
            except UserError as error:
                errors.append(tr("Skipped {error}", error=error))
        return tiles, errors

    def appearance(self) -> AppearanceModel | None:
        """Model what a classifier's training frames look like, if any of them was readable."""
        scans = (scan for scan in self.training_set.labelled if scan in self._appearances)
        features = [self._appearances[scan] for scan in scans]
        patients = len({scan.patient_or_digest for scan in self._appearances})
        return AppearanceModel.fit(np.concatenate(features), patients) if features else None

    def _extract(self, scan: Scan) -> Iterator[TrainingTile]:
        """Cut the first tiles now, and the rest as they are stored, to limit memory use."""
        extract = {
            "patches": self._patches,
            "volumes": self._volume,
            "segmentation": self._masked,
            "pretraining": self._stacks if self.recipe.dimensions == 3 else self._readable_patches,
        }[self.training_set.task]
        volume, targets = self.study.scans.read(scan), self._targets[scan]
        if self.training_set.task in ("patches", "volumes") and scan in self.training_set.labelled:
            self._record_appearance(scan, volume, targets)
        return spy(extract(volume, targets), _TILES_AHEAD)[1]

    def _record_appearance(self, scan: Scan, volume: Volume, targets: list[TrainingTarget]) -> None:
        labelled = sorted({t.window.frame for t in targets if t.window}) or range(scan.frames)
        spaced = np.linspace(0, len(labelled) - 1, _APPEARANCE_FRAMES).round().astype(int)
        frames = sorted({labelled[index] for index in spaced})
        grid = self.study.settings.grid(volume, frames)
        if grid.readable.any():
            features = appearance_features(volume.frames[frames], grid)
            self._appearances[scan] = features[grid.readable.any(axis=1)]

    def _patches(self, volume: Volume, targets: list[TrainingTarget]) -> Iterator[TrainingTile]:
        labels = {target.window: target.answer for target in targets if target.window}
        strips = defaultdict(list)
        for window in labels:
            strips[window._replace(left=0)].append(window)
        for strip, windows in strips.items():
            for tile in iter_tiles(volume.frames[strip.frame], windows, self._spec_for(volume)):
                yield TrainingTile(
                    tile.pixels, tile.spans, [labels[window] for window in tile.windows]
                )

    def _readable_patches(self, volume: Volume, _: list[TrainingTarget]) -> Iterator[TrainingTile]:
        grid, spec = self.study.settings.grid(volume), self.recipe.input._replace(crop_first=True)
        for frame, readable in enumerate(grid.readable):
            windows: list[PatchWindow] = []
            for patch in np.flatnonzero(readable).tolist():
                apart = not windows or grid.lefts[patch] >= windows[-1].left + grid.width
                if apart or self.recipe.overlapping:
                    windows.append(grid.window(frame, patch))
            for tile in iter_tiles(volume.frames[frame], windows, spec):
                yield TrainingTile(tile.pixels)

    def _stacks(self, volume: Volume, _: list[TrainingTarget]) -> Iterator[TrainingTile]:
        grid = self.study.settings.grid(volume)
        for slab in frame_slabs(len(volume.frames)):
            if grid.readable[slab].any():
                yield TrainingTile(
                    stack_frames(volume.frames[slab], grid.window(0, 0), self.recipe.input)
                )

    def _volume(self, volume: Volume, targets: list[TrainingTarget]) -> Iterator[TrainingTile]:
        grid = self.study.settings.grid(volume)
        if grid.readable.any():
            pixels = stack_frames(volume.frames, grid.window(0, 0), self._spec_for(volume))
            yield TrainingTile(pixels, labels=[targets[0].answer])

    def _masked(self, volume: Volume, targets: list[TrainingTarget]) -> Iterator[TrainingTile]:
        frames, spec = volume.frames, self._spec_for(volume)
        window = self.study.settings.grid(volume).window(0, 0)
        shape = whole_frame_shape(frames.shape[1:], window, spec)
        masks, known = np.full((len(frames), *shape), UNKNOWN, np.int16), set()
        for target in targets:
            frame, mask = self.study.masks.read(target.mask or 0)
            small = Image.fromarray(mask).resize(shape[::-1], Image.Resampling.NEAREST)
            masks[frame] = np.asarray(small)
            known.add(frame)
        if self.recipe.dimensions == 2:
            for frame in sorted(known):
                yield TrainingTile(whole_frame(frames[frame], window, spec), mask=masks[frame])
            return
        for slab in frame_slabs(len(frames)):
            if known.intersection(slab):
                yield TrainingTile(stack_frames(frames[slab], window, spec), mask=masks[slab])
