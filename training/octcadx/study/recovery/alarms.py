"""Warnings about a study's backups. They stop no work, so they are not raised as errors."""

import logging
from pathlib import Path
from typing import Literal

AlarmSource = Literal["backup", "second disk"]
_alarms: dict[tuple[Path, AlarmSource], str] = {}


def set_alarm(file: Path, source: AlarmSource, message: str | None) -> None:
    """Set a warning, or clear it with None. A new warning is logged once, to standard error."""
    if message is None:
        _alarms.pop((file, source), None)
    elif _alarms.get((file, source)) != message:
        _alarms[file, source] = message
        logging.getLogger(__name__).warning("%s", message)


def alarms_of(file: Path) -> list[str]:
    return [message for (study, _), message in _alarms.copy().items() if study == file]
