"""Showing a network tissue at the scale at which it was trained."""

from collections.abc import Iterable
from statistics import median_low
from typing import NamedTuple

from octcadx.imaging.inputs import InputSpec

Extent = tuple[float, float]
"""A height and a width."""

# Past this ratio, one of the two pixel sizes is more likely wrong than not.
_MAX_ZOOM = 4
# Training varies the scale by about this ratio.
_TOLERATED_ZOOM = 1.25


class ScaledInput(NamedTuple):
    """The input that shows a scan at a model's scale, and whether that could be reached."""

    spec: InputSpec
    matches: bool = True


def field_of_view(window: tuple[int, int], pixel_size: Extent | None) -> Extent | None:
    """A window's height and width in micrometres, if the pixel size is known."""
    return pixel_size and (window[0] * pixel_size[0], window[1] * pixel_size[1])


def usual_field(fields: Iterable[Extent | None]) -> Extent | None:
    heights, widths = [*zip(*filter(None, fields), strict=True)] or ((), ())
    return (median_low(heights), median_low(widths)) if heights else None


def at_training_scale(
    spec: InputSpec, trained: Extent | None, field: Extent | None, can_zoom: bool = True
) -> ScaledInput:
    """Scale a window whose field of view is `field`, for a model whose windows had `trained`."""
    if not (trained and field):
        return ScaledInput(spec)
    zoom = field[0] / trained[0], field[1] / trained[1]
    ratio = max(*zoom, 1 / min(zoom))
    if not can_zoom or ratio > _MAX_ZOOM:
        return ScaledInput(spec, ratio <= _TOLERATED_ZOOM)
    return ScaledInput(spec._replace(zoom=zoom))
