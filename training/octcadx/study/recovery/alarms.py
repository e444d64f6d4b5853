"""Trouble with a study's backups. It stops no work, so it is told apart from any action."""

import logging
from pathlib import Path
from typing import Literal

Subject = Literal["backup", "second disk"]
_alarms: dict[tuple[Path, Subject], str] = {}


def set_alarm(file: Path, subject: Subject, message: str | None) -> None:
    """A new message is logged once, which a command or a script shows on standard error."""
    if message is None:
        _alarms.pop((file, subject), None)
    elif _alarms.get((file, subject)) != message:
        _alarms[file, subject] = message
        logging.getLogger(__name__).warning("%s", message)


def alarms_of(file: Path) -> list[str]:
    return [message for (study, _), message in _alarms.copy().items() if study == file]
