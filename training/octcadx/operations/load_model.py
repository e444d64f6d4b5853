"""Using an exported model on arrays, without a study."""

import math
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from octcadx.clinic import exam_text
from octcadx.diagnosis.overlay import Overlay
from octcadx.diagnosis.vote import Verdict
from octcadx.errors import UserError
from octcadx.exchange.model_files import ModelFile, read_model_file
from octcadx.language import tr
from octcadx.scans.volume import Volume, check_size
from octcadx.study.exams.verdict_inputs import verdict_policy_for
from octcadx.study.settings import Settings


@dataclass(frozen=True, eq=False)
class ModelResult:
    """What a loaded model found in one volume."""

    verdict: Verdict
    """'high-risk', 'review', 'inadequate' or 'low-risk'."""
    reason: str | None
    """What was not read, and why the verdict is not what the heat matrix alone would give."""
    risk: NDArray[np.float64]
    """The heat matrix, of shape (frames, patches), with NaN for an unreadable patch."""
    probabilities: NDArray[np.float32]
    """Of shape (frames, patches, classes), in the order of the model's `classes`."""
    _overlay: Overlay = field(repr=False)

    @cached_property
    def overlay(self) -> NDArray[np.float32]:
        """The region that the window outlines, shaped like the frames.

        It is 0 where the overlay is clear, and rises to 1 where the evidence is strongest.
        """
        return self._overlay.at_full_size(self._overlay.evidence())


class LoadedModel:
    """An exported classifier that is ready to use. It is for research use only."""

    def __init__(self, contents: ModelFile, device: str = "auto") -> None:
        from octcadx.learning.inference.scorer import Scorer
        from octcadx.learning.networks.stored import ModelInMemory

        self.card = contents.card
        """The model's card, which describes its network, training and validation."""
        self._settings = contents.settings or _settings_of_format_4(contents)
        self.classes = self._settings.classes
        """The names of the classes, in the order of the probabilities."""
        self._policy = verdict_policy_for(self._settings, self.card)
        model = ModelInMemory(contents.path, self.card, contents.weights)
        self._scorer = Scorer(model, self.classes, device)

    def predict(
        self, frames: ArrayLike | Volume, pixel_size: tuple[float, float] | None = None
    ) -> ModelResult:
        """Score one volume. Each call stands alone, so it cannot notice a new device.

        Args:
            frames: Grey levels of shape (frames, rows, columns), or what `read_volume` returns.
            pixel_size: A pixel's height and width in micrometres. With it, the model sees the
                tissue at the scale at which it was trained.
        """
        if isinstance(frames, Volume):
            return self.predict(frames.frames, pixel_size or frames.pixel_size)
        volume = _checked_volume(np.asarray(frames), pixel_size)
        grid = self._settings.grid(volume)
        prediction = self._scorer.predict(volume, grid)
        finding = self._policy.finding(prediction, grid.commonest_defect)
        return ModelResult(
            finding.verdict or "inadequate",
            exam_text.verdict_reason(finding) or None,
            self._policy.risk(prediction),
            prediction.probabilities,
            Overlay(volume.frames, grid, prediction, self._policy),
        )


def load_model(file: str | os.PathLike[str], device: str = "auto") -> LoadedModel:
    """Load a classifier that `export_model` wrote. It needs no study, and stores nothing.

    Args:
        device: 'cpu', 'cuda' or 'mps'. By default, a GPU if there is one.
    """
    if not Path(file).is_file():
        raise UserError(tr("{file}: there is no such model file.", file=file))
    contents = read_model_file(Path(file))
    if contents.card.role != "verdict":
        raise UserError(tr("{file}: this model gives no verdict. Choose a classifier.", file=file))
    return LoadedModel(contents, device)


def _settings_of_format_4(contents: ModelFile) -> Settings:
    """Such a file does not say whether an unlearnt class is high-risk, so each counts as one."""
    card, usual = contents.card, Settings()
    window = contents.window or usual.window
    return Settings(
        classes=card.classes + card.unlearnt,
        high_risk=card.high_risk + card.unlearnt,
        ready_cut=contents.window is None,
        window=window,
        stride=math.ceil(window * usual.stride / usual.window),
    )


def _checked_volume(frames: np.ndarray, pixel_size: tuple[float, float] | None) -> Volume:
    if frames.ndim != 3 or frames.dtype.kind not in "uif" or frames.shape[-1] <= 4:
        raise UserError(
            tr(
                "The frames must be grey levels of shape (frames, rows, columns), but they are "
                "{kind} of shape {shape}.",
                kind=frames.dtype,
                shape=frames.shape,
            )
        )
    try:
        count, rows, columns = frames.shape
        check_size(count, rows, columns, frames.itemsize)
    except ValueError as error:
        raise UserError(tr("The volume cannot be scored: {error}.", error=error)) from error
    if not np.isfinite(frames).all():
        raise UserError(tr("The frames hold values that are NaN or infinite. Replace them."))
    if pixel_size is None:
        return Volume(frames)
    size = np.asarray(pixel_size)
    if (
        size.shape != (2,)
        or size.dtype.kind not in "uif"
        or not (0 < size.min() <= size.max() < np.inf)
    ):
        raise UserError(tr("The pixel size must be a height and a width, both above 0."))
    return Volume(frames, (float(size[0]), float(size[1])))
