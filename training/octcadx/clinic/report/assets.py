"""What a report shows beside the verdicts.

Signing stores these as JSON, so that a signed report needs neither the scans nor the model. Their
field names must not change.
"""

import hashlib
import io

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, ConfigDict

from octcadx.clinic.exam import Exam
from octcadx.clinic.verdict_styles import OVERLAY_COLOURS
from octcadx.diagnosis.overlay import Overlay
from octcadx.diagnosis.patient import ExamVolume
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.verdict import VerdictPolicy
from octcadx.errors import UserError
from octcadx.study.exams.verdict_inputs import verdict_policy_for
from octcadx.study.models import Model
from octcadx.study.study import Study

_MAX_KEY_FRAMES, _MIN_KEY_FRAMES = 4, 2
_PICTURE_PIXELS = 600


class _Asset(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class ModelIdentity(_Asset):
    """The model that gave an exam's verdicts, with the SHA-256 of its weights file."""

    name: str
    backbone: str
    sha256: str
    synthetic: bool
    calibrated: bool
    unlearnt: tuple[str, ...]


class ReportMatrix(_Asset):
    """A volume's heat matrix, and the (frame, patch) of each cell that is part of a cross."""

    risk: list[list[float | None]]
    """None where a cell is unreadable, or its frame is unlike the training scans and not hot."""
    cross: list[tuple[int, int]]


class ReportAssets(_Asset):
    """The model and the pictures of one report. The dictionaries' keys are scan ids."""

    model: ModelIdentity | None = None
    matrices: dict[int, ReportMatrix] = {}
    key_frames: dict[int, bytes | None] = {}
    """A JPEG of each chosen scan's worst frame, or None if the scan's file could not be read."""


def report_assets(study: Study, exam: Exam) -> ReportAssets:
    if (model := study.models.with_id(exam.model)) is None:
        return ReportAssets()
    digests = {scan.id: scan.digest for scan in study.scans.of_exam(exam.id)}
    stored = {scan: study.models.prediction(model, digest) for scan, digest in digests.items()}
    predictions = {scan: prediction for scan, prediction in stored.items() if prediction}
    key_readings = [reading for reading in _key_readings(exam) if reading.scan in predictions]
    policy = verdict_policy_for(study.settings, model.card)
    return ReportAssets(
        model=_identity(model),
        matrices={scan: _matrix(policy, prediction) for scan, prediction in predictions.items()},
        key_frames={
            r.scan: _key_frame(study, r, predictions[r.scan], policy) for r in key_readings
        },
    )


def _key_readings(exam: Exam) -> list[ExamVolume]:
    """The biopsy sites, then overruled volumes, then other findings; or else the two riskiest."""
    readable = [r for r in exam.worst_first if r.finding and r.finding.peak is not None]
    suspect = [r for r in readable if r.status in ("high-risk", "review")]
    sites = [r for site in exam.assessment.sites for r in suspect if r.scan == site.scan]
    chosen = list(dict.fromkeys([*sites, *(r for r in readable if r.overrule), *suspect]))
    others = [r for r in readable if r not in chosen and r.status == "low-risk"]
    return [*chosen, *others][: max(min(len(chosen), _MAX_KEY_FRAMES), _MIN_KEY_FRAMES)]


def _identity(model: Model) -> ModelIdentity:
    card = model.card
    with model.weights.open("rb") as weights:
        sha256 = hashlib.file_digest(weights, "sha256").hexdigest()
    return ModelIdentity(
        name=model.name,
        backbone=card.backbone,
        sha256=sha256,
        synthetic=card.synthetic,
        calibrated=card.temperature is not None,
        unlearnt=card.unlearnt,
    )


def _matrix(policy: VerdictPolicy, prediction: Prediction) -> ReportMatrix:
    risk, vote = policy.risk(prediction), policy.vote(prediction)
    unknown = np.isnan(risk) | prediction.untrusted_cells(vote)
    cells = np.where(unknown, np.array(None), risk.round(3)).tolist()
    return ReportMatrix(risk=cells, cross=np.argwhere(vote.in_cross).tolist())


def _key_frame(
    study: Study, reading: ExamVolume, prediction: Prediction, policy: VerdictPolicy
) -> bytes | None:
    assert reading.finding
    frame, patch = reading.finding.worst
    try:
        volume = study.scans.read(study.scans.get(reading.scan))
    except UserError:
        return None
    pixels, grid = volume.frames[frame].astype(np.float32), study.settings.grid(volume)
    scale = _PICTURE_PIXELS / max(pixels.shape)
    rows, columns = (max(round(side * scale), 1) for side in pixels.shape)
    grey = Image.fromarray((pixels - pixels.min()) / (np.ptp(pixels) or 1))
    small = np.asarray(grey.resize((columns, rows), Image.Resampling.BILINEAR))[..., None]

    outline = Image.fromarray(Overlay(volume.frames, grid, prediction, policy).outline()[frame])
    values = np.asarray(outline.resize((columns, rows), Image.Resampling.BILINEAR))
    channels = zip(*OVERLAY_COLOURS.values(), strict=True)
    colours = np.stack([np.interp(values, list(OVERLAY_COLOURS), c) for c in channels], -1)
    opacity = colours[..., 3:]
    picture = Image.fromarray(
        (255 * (small * (1 - opacity) + colours[..., :3] * opacity)).astype("u1")
    )
    _, top, left, height, width = grid.window(frame, patch)
    corners = [edge * scale for edge in (left, top, left + width - 1, top + height - 1)]
    ImageDraw.Draw(picture).rectangle(corners, outline="white", width=2)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=75)
    return jpeg.getvalue()
