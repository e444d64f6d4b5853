"""The summary of one volume. Findings are stored as JSON, so their field names must not change."""

from pydantic import BaseModel, ConfigDict

from octcadx.diagnosis.qualification import ModelLimitation
from octcadx.diagnosis.vote import Verdict
from octcadx.imaging.quality import QualityDefect


class UnreadPatches(BaseModel):
    """The part of a volume that could not be read."""

    model_config = ConfigDict(frozen=True)

    patches: int
    of: int
    """How many patches the volume has."""
    frames: tuple[int, ...]
    """The frames that have unread patches."""


class VolumeFinding(BaseModel):
    """A volume's verdict, the reasons for it, its tissue types, and where to look."""

    model_config = ConfigDict(frozen=True)

    verdict: Verdict | None
    """Until the volume is scored, this is `inadequate` or None."""
    scored: bool = True
    """False if only the scan's quality has been checked."""
    flaw: QualityDefect = QualityDefect.NONE
    """The commonest defect among the unreadable patches."""
    unread: UnreadPatches | None = None
    too_few_frames: tuple[int, int] | None = None
    """How many frames the volume has, and how many it needs."""
    shortfall: ModelLimitation | None = None
    """Why the model is not allowed to say `low-risk`."""
    unfamiliar: bool = False
    """Whether the volume is out of distribution: unlike the model's training scans."""
    new_device: bool = False
    """Whether the volume seems to come from a device that the model has not been checked on."""
    weak_sign: bool = False
    """Whether the verdict is `review` for a raised risk that the vote alone would let pass."""
    only_in_doubt: bool = False
    """Whether the heat matrix alone is low-risk, but the model cannot be trusted to say so."""
    classes: tuple[str, ...] = ()
    """The classes that were found, the high-risk ones first."""
    worst: tuple[int, int] = (0, 0)
    """The (frame, patch) to look at first."""
    peak: float | None = None
    """The highest risk of any patch."""
    extent: float = 0
    """The fraction of the patches whose risk reaches the threshold."""
    volumes_needed: int = 1
    """How many high-risk volumes make a patient high-risk, by the rule that gave this verdict."""
