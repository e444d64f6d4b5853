"""The form in which a network takes its input."""

from typing import Literal, NamedTuple

InputKind = Literal["grey", "lbp", "grey+lbp"]
Scaling = Literal["z-score", "min-max"]


class InputSpec(NamedTuple):
    size: int
    """A window's side, once scaled."""
    crop_first: bool
    kind: InputKind = "grey"
    scaling: Scaling = "z-score"
    """Of the grey channel. Texture codes always run from 0 to 1."""

    @property
    def channels(self) -> list[str]:
        return self.kind.split("+")
