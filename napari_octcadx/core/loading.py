"""Reading scans, stored results and the study's lists. All of it runs off the GUI thread."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.verdict import VerdictPolicy, check_frame_count, quality_finding
from octcadx.diagnosis.vote import CrossVote
from octcadx.errors import UserError
from octcadx.imaging.grid import PatchGrid, PatchWindow
from octcadx.scans.discovery import find_scans
from octcadx.scans.reading import read_volume
from octcadx.scans.volume import Volume
from octcadx.study.card import ModelCard, ModelRole
from octcadx.study.exams.verdict_inputs import (
    device_monitor_for,
    frames_expected_of,
    patient_of,
    verdict_policy_for,
)
from octcadx.study.labels import Label
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study

GridCell = tuple[int, int]
"""(frame, patch)"""
PatchLocation = PatchWindow | GridCell
ScanSource = Scan | int | Path
"""One of the study's scans or its id, or else any file or folder."""


@dataclass(frozen=True, eq=False)
class DisplayedResult:
    """A model's finding for one scan, with what the heat matrix needs to draw it."""

    finding: VolumeFinding
    prediction: Prediction
    risk: NDArray[np.float64]
    vote: CrossVote
    policy: VerdictPolicy
    out_of_distribution: frozenset[GridCell]


@dataclass(eq=False)
class LoadedScan:
    """A volume that has been read for display, with what the study knows about it."""

    path: Path
    volume: Volume
    grid: PatchGrid
    grey_range: tuple[float, float]
    scan: Scan | None
    """None if the volume is not in the study."""
    frames_expected: int
    """How many frames a whole volume from its device has."""
    labels: dict[GridCell, Label] = field(default_factory=dict)
    results: dict[int, DisplayedResult] = field(default_factory=dict)
    """By model id, the results that were already stored when the scan was read."""
    worst_cell: GridCell = (0, 0)
    """The active model's worst patch, if it had scored the scan."""

    def cell_at(self, location: PatchLocation | None) -> GridCell | None:
        return self.grid.cell(location) if isinstance(location, PatchWindow) else location

    @cached_property
    def readable_cells(self) -> list[GridCell]:
        return _cells_where(self.grid.readable)

    @cached_property
    def quality(self) -> VolumeFinding:
        """What the engine can say about the scan without a model."""
        return check_frame_count(
            quality_finding(self.grid), len(self.volume.frames), self.frames_expected
        )


@dataclass(frozen=True)
class StudySnapshot:
    """The study's scans and models, as they were when last read."""

    scans: Sequence[Scan] = ()
    models: Sequence[Model] = ()
    cards: dict[str, ModelCard] = field(default_factory=dict)
    card_errors: dict[str, str] = field(default_factory=dict)
    """By model name, why its card cannot be read."""
    last_action: int = 0

    @cached_property
    def scans_by_id(self) -> dict[int, Scan]:
        return {scan.id: scan for scan in self.scans}

    @cached_property
    def positions(self) -> dict[int | None, int]:
        """By scan id, the scan's index in the list."""
        return {scan.id: index for index, scan in enumerate(self.scans)}

    def active_model(self, role: ModelRole = "verdict") -> Model | None:
        return next((model for model in self.models if model.active and model.role == role), None)

    def card_of(self, model: Model | None) -> ModelCard | None:
        return self.cards.get(model.name) if model else None


def load_snapshot(study: Study) -> StudySnapshot:
    last_action = study.database.last_action()
    models, cards, errors = study.models.all(), {}, {}
    for model in models:
        try:
            cards[model.name] = model.card
        except UserError as error:  # one damaged model must not close the study
            errors[model.name] = str(error)
    return StudySnapshot(study.scans.all(), models, cards, errors, last_action)


def load_scan(study: Study | None, source: ScanSource) -> LoadedScan:
    settings = study.settings if study else Settings()
    if isinstance(source, Path):
        path = next(find_scans(source, settings.name_patterns, settings.ready_cut), source)
        volume = read_volume(path)
    else:
        assert study is not None
        scan = source if isinstance(source, Scan) else study.scans.get(source)
        path, volume = scan.path, study.scans.read(scan)
    low, high = float(volume.frames.min()), float(volume.frames.max())
    grey_range = low, high if high > low else low + 1
    loaded = LoadedScan(path, volume, settings.grid(volume), grey_range, None, 1)
    if study:
        _add_stored_data(study, loaded)
    return loaded


def load_labels(study: Study, loaded: LoadedScan) -> dict[GridCell, Label]:
    labels = study.labels.of(loaded.scan.id) if loaded.scan else []
    return {cell: label for label in labels if (cell := loaded.grid.cell(label.window))}


def load_result(
    study: Study, model: Model, loaded: LoadedScan, prediction: Prediction
) -> DisplayedResult:
    policy = verdict_policy_for(study.settings, model.card)
    # A tuned model inherits predictions, but has no stored finding until its exam is scored.
    if not (finding := study.findings.get(model.id, loaded.volume.digest)):
        monitor, patient = device_monitor_for(study, model), patient_of(study, loaded.volume)
        new_device = monitor.is_from_new_device(patient, prediction.offset)
        finding = policy.finding(prediction, loaded.grid.commonest_defect, new_device)
    vote = policy.vote(prediction)
    return DisplayedResult(
        check_frame_count(finding, len(loaded.volume.frames), loaded.frames_expected),
        prediction,
        policy.risk(prediction),
        vote,
        policy,
        frozenset(_cells_where(prediction.untrusted_cells(vote))),
    )


def _add_stored_data(study: Study, loaded: LoadedScan) -> None:
    digest = loaded.volume.digest
    scan = loaded.scan = study.scans.with_digest(digest)
    loaded.frames_expected = frames_expected_of(study, loaded.volume)
    loaded.labels = load_labels(study, loaded)
    for model in study.models.all():
        active = model.active and model.role == "verdict"
        needed = active or (scan and scan.signed_with == model.id)
        if needed and (prediction := study.models.prediction(model, digest)):
            with suppress(UserError):  # a damaged card must not keep the scan from opening
                result = loaded.results[model.id] = load_result(study, model, loaded, prediction)
                if active:
                    loaded.worst_cell = result.finding.worst


def _cells_where(mask: NDArray[np.bool_]) -> list[GridCell]:
    return [(frame, patch) for frame, patch in np.argwhere(mask).tolist()]
