"""The types that identify a patch and offer it for labelling."""

from typing import NamedTuple

from octcadx.imaging.grid import PatchWindow

PatchId = tuple[int, int, int]
"""A scan's id, a frame's index, and the patch's index in that frame."""


class CandidatePatch(NamedTuple):
    """A patch that is offered for labelling or review."""

    patch_id: PatchId
    window: PatchWindow
    label: str | None = None
    """The label that a person gave, if any."""
    suggestion: str | None = None
    """The class that the live model suggests, if any."""

    @property
    def scan(self) -> int:
        return self.patch_id[0]
