"""A patch that is offered for labelling."""

from typing import NamedTuple

from octcadx.imaging.grid import Window

Place = tuple[int, int, int]
"""(scan, frame, patch)"""


class Patch(NamedTuple):
    place: Place
    window: Window
    label: str | None = None
    """A person's."""
    suggestion: str | None = None
    """The live model's."""

    @property
    def scan(self) -> int:
        return self.place[0]
