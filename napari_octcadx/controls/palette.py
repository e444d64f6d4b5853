"""The panel's colours. A colour is never shown without a word or a symbol."""

from octcadx.clinic.verdict_styles import VERDICT_STYLES
from octcadx.diagnosis.patient import PatientResult, SectorStatus
from octcadx.study.settings import Settings

NEUTRAL = "#59616c"
ON_EITHER_THEME = "#808080"
SELECTED = "#ffffff"
GRID = "#56b4e9"
VALIDATION = "#e69f00"
_COOL = ("#56b4e9", "#009e73", "#ffffff", "#0072b2", "#9f8fef")
_WARM = ("#e69f00", "#d55e00", "#f0e442", "#cc79a7")


def style_of(status: SectorStatus | PatientResult | None) -> str:
    """The style sheet for a verdict, or for none."""
    _, fill, ink = VERDICT_STYLES[status] if status else ("", NEUTRAL, "white")
    return f"background: {fill}; color: {ink}; border-radius: 4px"


def answer_colour(settings: Settings, answer: str) -> str:
    if answer not in settings.classes:
        return NEUTRAL
    return (
        VERDICT_STYLES["high-risk" if settings.is_high_risk(answer) else "low-risk"].fill or NEUTRAL
    )


def map_colour(settings: Settings, answer: str | None) -> str:
    """A colour for each class, where `answer_colour` has only one for each level of risk."""
    if answer is None or answer not in settings.classes:
        return NEUTRAL
    high_risk = settings.is_high_risk(answer)
    same_risk = [name for name in settings.classes if settings.is_high_risk(name) == high_risk]
    colours = _WARM if high_risk else _COOL
    return colours[same_risk.index(answer) % len(colours)]
