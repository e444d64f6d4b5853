"""How verdicts look, in the window and on paper: a colour, always with a symbol."""

import math
from typing import NamedTuple

from octcadx.diagnosis.patient import PatientResult, SectorStatus

Point = tuple[float, float]


class VerdictStyle(NamedTuple):
    """A verdict's symbol, the colour behind it (None for none), and the colour of the symbol."""

    symbol: str
    fill: str | None
    ink: str


# After Okabe and Ito. They also differ in lightness, so colour-blind users can tell them apart.
VERDICT_STYLES: dict[SectorStatus | PatientResult, VerdictStyle] = {
    "high-risk": VerdictStyle("▲", "#b83a00", "#ffffff"),
    "review": VerdictStyle("◆", "#f0e442", "#000000"),
    "inadequate": VerdictStyle("×", "#cfb0f7", "#000000"),
    "unscored": VerdictStyle("…", "#808080", "#ffffff"),
    "unscanned": VerdictStyle("–", None, "#808080"),
    "low-risk": VerdictStyle("●", "#00629b", "#ffffff"),
    "incomplete": VerdictStyle("○", "#cfb0f7", "#000000"),
}
OVERRULED_MARK = "*"
CROSS_COLOUR = "#ff3b1f"
# RGBA by the overlay's value: clear, the edge of the evidence, and its strongest point.
OVERLAY_COLOURS = {
    0: (1, 0.25, 0.1, 0),
    0.2: (1, 0.25, 0.1, 0),
    0.5: (1, 0.25, 0.1, 1),
    0.65: (1, 0.25, 0.1, 1),
    1: (1, 0.9, 0.1, 1),
}

# Radii, in a clock face of radius 1.
_INNER_RADIUS, _OUTER_RADIUS, SYMBOL_RADIUS, NUMERAL_RADIUS = 0.34, 0.8, 0.62, 0.91
_GAP = 0.035


def clock_point(hour: float, radius: float) -> Point:
    """The point at this hour, measured rightwards and upwards from the centre."""
    angle = hour * math.pi / 6
    return radius * math.sin(angle), radius * math.cos(angle)


def sector_outline(clock: int) -> list[Point]:
    hours = [clock + (step / 6 - 0.5) * (1 - 2 * _GAP) for step in range(7)]
    return [clock_point(hour, _OUTER_RADIUS) for hour in hours] + [
        clock_point(hour, _INNER_RADIUS) for hour in hours[::-1]
    ]
