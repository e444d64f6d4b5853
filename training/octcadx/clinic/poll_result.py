"""What a moment of the intake's work has brought."""

from pydantic import BaseModel

REST_SECONDS = 0.5
"""Between stints, unless there is more to do."""


class PollResult(BaseModel):
    arrived: list[int] = []
    """The scans that came from the folder."""
    refused: list[str] = []
    """For each file that gave no new scan, why."""
    writing: int = 0
    unscored: int = 0
    faults: list[str] = []
    folder_fault: str | None = None
    low_space: str | None = None
    """A warning that the study's disk will soon be full."""
    busy: bool = False
    """There is more to do at once."""
    revision: int = 0
    """It changes whenever anyone changes the study."""
