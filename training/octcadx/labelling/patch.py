"""A patch that is offered for labelling."""

from typing import NamedTuple

from octcadx.imaging.grid import PatchWindow

PatchId = tuple[int, int, int]
"""(scan, frame, patch)"""


class CandidatePatch(NamedTuple):
    place: PatchId
    window: PatchWindow
    label: str | None = None
    """A person's."""
    suggestion: str | None = None
    """The live model's."""

    @property
    def scan(self) -> int:
        return self.place[0]
