"""The result of one poll of the watched folder."""

from pydantic import BaseModel

POLL_SECONDS = 0.5
"""How long to wait between polls, unless the last one left work to do."""


class PollResult(BaseModel):
    """What one call of `Intake.stint` did, and what is left to do."""

    arrived: list[int] = []
    """The ids of the scans that were imported from the folder."""
    refused: list[str] = []
    """A message for each file that could not be imported as a new scan."""
    writing: int = 0
    """How many files the device may still be writing."""
    unscored: int = 0
    """How many scans were waiting to be scored when this poll looked."""
    errors: list[str] = []
    """A message for each error in scoring."""
    folder_error: str | None = None
    """Why the watched folder cannot be read, if it cannot."""
    low_space: str | None = None
    """A warning that the study's disk will soon be full."""
    busy: bool = False
    """Whether there is more to do at once."""
    revision: int = 0
    """A number that changes whenever anyone changes the study."""
