"""Showing a network tissue at the scale at which it was trained."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveInt

from octcadx.imaging.inputs import InputSpec

_Length = Annotated[FiniteFloat, Field(gt=0)]

# Past this ratio, one of the two pixel sizes is more likely wrong than not.
_MAX_ZOOM = 4
# Training varies the scale by about this ratio.
_TOLERATED_ZOOM = 1.25
# Training magnifies the depth by up to about this ratio.
_MAX_STRETCH = 2


class ScaledInput(NamedTuple):
    """The input that shows a scan at a model's scale, and whether that could be reached."""

    spec: InputSpec
    matches: bool = True


class WindowSize(BaseModel):
    """The height and width of a scan's windows."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    pixels: tuple[PositiveInt, PositiveInt]
    micrometres: tuple[_Length, _Length] | None = None

    @classmethod
    def of(cls, pixels: tuple[int, int], pixel_size: tuple[float, float] | None) -> Self:
        size = np.multiply(pixels, pixel_size or np.nan)
        is_known = np.isfinite(size).all() and size.min() > 0
        return cls(pixels=pixels, micrometres=tuple(size.tolist()) if is_known else None)


def usual_size(sizes: Sequence[WindowSize]) -> WindowSize | None:
    """The size with the median area, of those in micrometres if there are any."""
    known = [size for size in sizes if size.micrometres] or sizes
    by_area = sorted(known, key=lambda size: math.prod(size.micrometres or size.pixels))
    return by_area[len(by_area) // 2] if by_area else None


def at_training_scale(
    spec: InputSpec, trained: WindowSize | None, size: WindowSize, can_zoom: bool = True
) -> ScaledInput:
    """Scale windows of this size, for a model that was trained on windows of size `trained`."""
    if trained is None:
        return ScaledInput(spec)
    if not (trained.micrometres and size.micrometres):
        # A flat image was probably cropped to its tissue, which a square would show far too thick.
        stretch = trained.pixels[0] / trained.pixels[1] * size.pixels[1] / size.pixels[0]
        is_flat = can_zoom and stretch > _MAX_STRETCH
        return ScaledInput(spec._replace(zoom=(_MAX_STRETCH / stretch, 1)) if is_flat else spec)
    down, across = np.divide(size.micrometres, trained.micrometres).tolist()
    ratio = max(down, across, 1 / down, 1 / across)
    if not can_zoom or ratio > _MAX_ZOOM:
        return ScaledInput(spec, ratio <= _TOLERATED_ZOOM)
    return ScaledInput(spec._replace(zoom=(down, across)))
