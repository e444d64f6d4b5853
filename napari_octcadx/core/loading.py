"""The slow half of opening things. All of it runs off the GUI thread."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from octcadx.diagnosis.prediction import Prediction
from octcadx.errors import UserError
from octcadx.exchange.import_any import import_any
from octcadx.imaging.grid import PatchGrid, PatchWindow
from octcadx.progress import ProgressCallback
from octcadx.scans.finding import find_scans
from octcadx.scans.reading import read_volume
from octcadx.scans.volume import Volume
from octcadx.study.card import ModelCard, ModelRole
from octcadx.study.exams.verdicts import frames_expected_of, verdict_policy_for
from octcadx.study.labels import Label
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study

GridCell = tuple[int, int]
"""(frame, patch)"""


@dataclass(eq=False)
class LoadedScan:
    """The volume in the window."""

    path: Path
    volume: Volume
    grid: PatchGrid
    grey_range: tuple[float, float]
    scan: Scan | None
    """None if the volume is not in the study."""
    stored: dict[int, Prediction]
    """By model: the active one's and its signed exam's, if they had scored it before."""
    start: GridCell
    """Its worst patch, if it has been scored before."""
    frames_expected: int
    """In a whole volume from its device."""

    def cell_at(self, place: PatchWindow | GridCell) -> GridCell | None:
        return self.grid.cell(place) if isinstance(place, PatchWindow) else place

    @cached_property
    def cells(self) -> list[GridCell]:
        """The readable ones, frame by frame."""
        return [(frame, patch) for frame, patch in np.argwhere(self.grid.readable).tolist()]


@dataclass(frozen=True)
class StudySnapshot:
    scans: Sequence[Scan] = ()
    models: Sequence[Model] = ()
    cards: dict[str, ModelCard] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    """By model, why it has no card."""
    action: int = 0
    """The last in the history when this was read."""

    @cached_property
    def by_id(self) -> dict[int, Scan]:
        return {scan.id: scan for scan in self.scans}

    @cached_property
    def places(self) -> dict[int, int]:
        """By a scan's id, its place in the list."""
        return {scan.id: place for place, scan in enumerate(self.scans)}

    @property
    def active(self) -> Model | None:
        return self.active_as("verdict")

    @property
    def active_card(self) -> ModelCard | None:
        return self.cards.get(self.active.name) if self.active else None

    def active_as(self, role: ModelRole) -> Model | None:
        return next((model for model in self.models if model.active and model.role == role), None)


def load_contents(study: Study) -> StudySnapshot:
    action = study.database.last_action()
    models, cards, faults = study.models.all(), {}, {}
    for model in models:
        try:
            cards[model.name] = model.card
        except UserError as error:  # one damaged model must not close the study
            faults[model.name] = str(error)
    return StudySnapshot(study.scans.all(), models, cards, faults, action)


def load_volume(study: Study | None, source: Scan | Path) -> LoadedScan:
    settings = study.settings if study else Settings()
    if isinstance(source, Path):
        path = next(find_scans(source, settings.name_patterns, settings.ready_cut), source)
        volume = read_volume(path)
    else:
        assert study is not None
        path, volume = source.path, study.scans.read(source)
    low, high = float(volume.frames.min()), float(volume.frames.max())
    scan = study.scans.with_digest(volume.digest) if study else None
    grey_range = (low, high if high > low else low + 1)
    stored, start = {}, (0, 0)
    for model in study.models.all() if study else ():
        wanted = (model.active and model.role == "verdict") or (
            scan and scan.signed_with == model.id
        )
        if study and wanted and (prediction := study.models.prediction(model, volume.digest)):
            stored[model.id] = prediction
            if model.active:
                with suppress(UserError):  # a damaged card must not keep the scan from opening
                    start = verdict_policy_for(settings, model.card).finding(prediction).worst
    expected = frames_expected_of(study, volume) if study else 1
    return LoadedScan(
        path, volume, settings.grid(volume), grey_range, scan, stored, start, expected
    )


def load_labels(study: Study | None, shown: LoadedScan) -> dict[GridCell, Label]:
    labels = study.labels.of(shown.scan.id) if study and shown.scan else []
    return {cell: label for label in labels if (cell := shown.grid.cell(label.window))}


def import_paths(
    study: Study, paths: Sequence[Path], progress: ProgressCallback
) -> tuple[Scan | None, list[str]]:
    """Import scans or one table. Returns the scan to show, and what the user should be told."""
    result = import_any(study, paths, progress)
    first = study.scans.get(result.scans[0]) if result.scans else None
    return first, result.failures + result.notes
