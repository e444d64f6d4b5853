"""One volume in brief: its verdict, why, what it holds, and where to look."""

from pydantic import BaseModel, ConfigDict

from octcadx.diagnosis.qualification import ModelLimitation
from octcadx.diagnosis.vote import Verdict
from octcadx.imaging.quality import QualityDefect


class UnreadPatches(BaseModel):
    """The part of a volume that could not be read."""

    model_config = ConfigDict(frozen=True)

    patches: int
    of: int
    frames: tuple[int, ...]
    """Those that the patches are in."""


class VolumeFinding(BaseModel):
    model_config = ConfigDict(frozen=True)

    verdict: Verdict | None
    """Before it is scored, only `inadequate` can be told."""
    scored: bool = True
    flaw: QualityDefect = QualityDefect.NONE
    """The commonest among the unreadable patches."""
    unread: UnreadPatches | None = None
    too_few_frames: tuple[int, int] | None = None
    """How many it has, and how many a whole volume needs."""
    shortfall: ModelLimitation | None = None
    """Why its model may not say `low-risk`."""
    unfamiliar: bool = False
    only_in_doubt: bool = False
    """Its heat matrix alone would be low-risk."""
    classes: tuple[str, ...] = ()
    worst: tuple[int, int] = (0, 0)
    """(frame, patch)"""
    peak: float | None = None
    """The highest risk."""
    extent: float = 0
    """The share of the cells that are hot."""
    volumes_needed: int = 1
    """For a high-risk patient, by the rule that gave this verdict."""
