"""The language of messages. It is English until the window or a report chooses another.

The translations are gettext catalogues in `locale/`; `scripts/translations.py` updates them.
"""

import locale
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from typing import Literal

from platformdirs import user_config_path

Language = Literal["en", "zh_CN"]
NAMES: dict[Language, str] = {"en": "English", "zh_CN": "简体中文"}
LANGUAGE_VARIABLE = "OCTCADX_LANGUAGE"
FONT_FILE = files("octcadx") / "locale" / "font" / "wqy-microhei.ttc"
"""A font with Chinese characters, which the computer's own fonts may lack."""
SETTING = user_config_path("octcadx", appauthor=False) / "language"

_process_language: Language = "en"
_thread_language: ContextVar[Language | None] = ContextVar("language", default=None)


def tr(english: str, /, **values: object) -> str:
    """Translate a message and fill in its `{fields}`. The values are never read as a template."""
    message = _catalogue(current_language()).get(english, english)
    return message.format(**values) if values else message


def tr_noop(english: str) -> str:
    """Mark a constant for the catalogue. `tr` translates it where it is shown."""
    return english


def current_language() -> Language:
    return _thread_language.get() or _process_language


def set_language(language: Language) -> None:
    global _process_language
    _process_language = language


@contextmanager
def using_language(language: Language) -> Iterator[None]:
    """Use a language within the block, in this thread only."""
    token = _thread_language.set(language)
    try:
        yield
    finally:
        _thread_language.reset(token)


def saved_language() -> Language | None:
    """Return the language that the user has chosen, or None to follow the system."""
    with suppress(OSError, ValueError):
        return nearest_language(SETTING.read_text("ascii")) if SETTING.stat().st_size else None
    return None


def save_language(language: Language | None) -> None:
    SETTING.parent.mkdir(parents=True, exist_ok=True)
    SETTING.write_text(language or "", "ascii")


def preferred_language(system: str | None = None) -> Language:
    """Use the environment variable, else the user's setting, else the system's language."""
    from babel import default_locale

    # Windows has no locale variables.
    system = system or default_locale("LC_MESSAGES") or locale.getlocale()[0]
    return nearest_language(os.environ.get(LANGUAGE_VARIABLE) or saved_language() or system or "")


def nearest_language(name: str) -> Language:
    """Match a name such as `zh`, `zh-Hans-CN` or `Chinese (Simplified)_China` to a language."""
    return "zh_CN" if name.strip().casefold().startswith(("zh", "chinese")) else "en"


@cache
def _catalogue(language: Language) -> dict[object, str]:
    if language == "en":
        return {}
    from babel.messages.pofile import read_po

    with (
        files("octcadx").joinpath("locale", language, "LC_MESSAGES", "octcadx.po").open("rb") as po
    ):
        return {m.id: str(m.string) for m in read_po(po) if m.id and m.string and not m.fuzzy}
