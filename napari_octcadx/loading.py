"""The slow half of opening things. All of it runs off the GUI thread."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from octcadx.errors import UserError
from octcadx.imaging.grid import Grid
from octcadx.progress import Progress
from octcadx.scans.finding import find_scans
from octcadx.scans.reading import read_volume
from octcadx.scans.volume import Volume
from octcadx.study.card import Card, Role
from octcadx.study.importing import import_scans, import_table
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study

Cell = tuple[int, int]
"""(frame, patch)"""


@dataclass(eq=False)
class Shown:
    """The volume in the window."""

    path: Path
    volume: Volume
    grid: Grid
    grey_range: tuple[float, float]
    scan: Scan | None
    """None if the volume is not in the study."""
    start: Cell
    """Its worst patch, if it has been scored before."""


@dataclass(frozen=True)
class Contents:
    scans: Sequence[Scan] = ()
    models: Sequence[Model] = ()
    summaries: dict[str, str] = field(default_factory=dict)
    active_card: Card | None = None

    @property
    def active(self) -> Model | None:
        return self.active_as("verdict")

    def active_as(self, role: Role) -> Model | None:
        return next((model for model in self.models if model.active and model.role == role), None)


def load_contents(study: Study) -> Contents:
    models, summaries, active_card = study.models.all(), {}, None
    for model in models:
        try:
            summaries[model.name] = model.card.summary
            active_card = model.card if model.active and model.role == "verdict" else active_card
        except UserError as error:  # one damaged model must not close the study
            summaries[model.name] = str(error)
    return Contents(study.scans.all(), models, summaries, active_card)


def load_volume(study: Study | None, source: Scan | Path) -> Shown:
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
    start = _worst_cell(study, volume) if study else (0, 0)
    return Shown(path, volume, settings.grid(volume), grey_range, scan, start)


def _worst_cell(study: Study, volume: Volume) -> Cell:
    active = study.models.active()
    prediction = study.models.prediction(active, volume.digest) if active else None
    if prediction is None:
        return 0, 0
    risk = np.nan_to_num(prediction.share(study.settings.risk_indices), nan=-1)
    frame, patch = np.unravel_index(risk.argmax(), risk.shape)
    return int(frame), int(patch)


def load_labels(study: Study | None, shown: Shown) -> dict[Cell, str]:
    labels = study.labels.of(shown.scan.id) if study and shown.scan else []
    return {cell: label.answer for label in labels if (cell := shown.grid.cell(label.window))}


def import_paths(
    study: Study, paths: Sequence[Path], progress: Progress
) -> tuple[Scan | None, list[str]]:
    """Import scans or one table. Returns the scan to show, and what the user should be told."""
    if len(paths) == 1 and paths[0].suffix.lower() in (".csv", ".tsv"):
        result = import_table(study, paths[0], progress)
    else:
        result = import_scans(study, paths, progress)
    first = study.scans.get(result.scans[0]) if result.scans else None
    return first, result.failures + result.notes
