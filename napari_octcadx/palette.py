"""Colours. Words or symbols always go with them."""

from octcadx.diagnosis.vote import Verdict
from octcadx.study.settings import Settings

# From Okabe and Ito's colour-blind safe set, darkened to carry white text.
VERDICT_COLOURS: dict[Verdict, str] = {
    "high-risk": "#b83a00",
    "review": "#8a6100",
    "inadequate": "#6b4c9a",
    "low-risk": "#00629b",
}
NEUTRAL = "#59616c"
CROSS = "#ff3b1f"
SELECTED = "#ffffff"
GRID = "#56b4e9"
HELD_BACK = "#e69f00"
_COOL = ("#56b4e9", "#009e73", "#ffffff", "#0072b2", "#9f8fef")
_WARM = ("#e69f00", "#d55e00", "#f0e442", "#cc79a7")


def answer_colour(settings: Settings, answer: str) -> str:
    if answer not in settings.classes:
        return NEUTRAL
    return VERDICT_COLOURS["high-risk" if settings.is_high_risk(answer) else "low-risk"]


def map_colour(settings: Settings, answer: str | None) -> str:
    """One for each class, where `answer_colour` has only one for each risk."""
    if answer not in settings.classes:
        return NEUTRAL
    risky = settings.is_high_risk(answer or "")
    alike = [name for name in settings.classes if settings.is_high_risk(name) == risky]
    colours = _WARM if risky else _COOL
    return colours[alike.index(answer or "") % len(colours)]
