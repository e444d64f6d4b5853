"""The form in which a network takes its input."""

from typing import Literal, NamedTuple

InputKind = Literal["grey", "lbp", "grey+lbp"]
Scaling = Literal["z-score", "min-max"]


class InputSpec(NamedTuple):
    """How a frame is cut, scaled and normalised for a network."""

    size: int
    """The side of a window after scaling, in pixels."""
    crop_first: bool
    """Whether the network sees each window alone, and not a frame's whole strip."""
    kind: InputKind = "grey"
    scaling: Scaling = "z-score"
    """How the grey channel is normalised. Texture codes always run from 0 to 1."""
    zoom: tuple[float, float] = (1, 1)
    """The factors by which one scan's windows are higher and wider than `size` after scaling."""

    @property
    def channels(self) -> list[str]:
        return self.kind.split("+")
