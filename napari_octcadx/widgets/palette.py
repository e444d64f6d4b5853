"""Colours. Words or symbols always go with them."""

from octcadx.clinic.verdict_styles import MARKS
from octcadx.diagnosis.patient import PatientResult, SectorStatus
from octcadx.study.settings import Settings

NEUTRAL = "#59616c"
ON_EITHER_THEME = "#808080"
SELECTED = "#ffffff"
GRID = "#56b4e9"
HELD_BACK = "#e69f00"
_COOL = ("#56b4e9", "#009e73", "#ffffff", "#0072b2", "#9f8fef")
_WARM = ("#e69f00", "#d55e00", "#f0e442", "#cc79a7")


def style_of(status: SectorStatus | PatientResult | None) -> str:
    """For a style sheet; None is for no verdict."""
    _, fill, ink = MARKS[status] if status else ("", NEUTRAL, "white")
    return f"background: {fill}; color: {ink}; border-radius: 4px"


def answer_colour(settings: Settings, answer: str) -> str:
    if answer not in settings.classes:
        return NEUTRAL
    return MARKS["high-risk" if settings.is_high_risk(answer) else "low-risk"].fill or NEUTRAL


def map_colour(settings: Settings, answer: str | None) -> str:
    """One for each class, where `answer_colour` has only one for each risk."""
    if answer not in settings.classes:
        return NEUTRAL
    risky = settings.is_high_risk(answer or "")
    alike = [name for name in settings.classes if settings.is_high_risk(name) == risky]
    colours = _WARM if risky else _COOL
    return colours[alike.index(answer or "") % len(colours)]
