"""Errors that a user can fix, and the message that is shown for any error."""

import errno
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from octcadx.language import tr, tr_noop
from octcadx.option_errors import describe_validation_error


class UserError(Exception):
    """An error that the user can fix, such as a missing file or a bad option.

    The message names the file and the cause, and is shown without a traceback.
    """


class StudyDamagedError(UserError):
    """The study's database file is damaged or lost, and a restore can rebuild it."""

    def __init__(self, file: Path) -> None:
        super().__init__(file)  # only `args` survives the way back from a worker

    @property
    def file(self) -> Path:
        return Path(self.args[0])

    def __str__(self) -> str:
        message = tr_noop(
            "{file}: this study file is damaged. "
            "Restore it from its backups with Restore, or with `octcadx restore`."
        )
        return tr(message, file=self.file)


EXPECTED_ERRORS = (UserError, OSError, ValidationError, MemoryError)
"""The errors that are no bug in this program, and so are shown without a traceback."""

DISK_FULL = tr_noop("The disk is full. Free some space, and try again.")
NO_WRITE_PERMISSION = tr_noop(
    "The file or folder is read-only, or another program is using it. "
    "You need write permission for this folder, or you can work on a copy in your own folder."
)
_ADVICE = dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), DISK_FULL)
_ADVICE |= dict.fromkeys((errno.EROFS, errno.EACCES), NO_WRITE_PERMISSION)


def describe_error(error: BaseException) -> str:
    """Return a plain message for any error, in the current language."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        advice = _ADVICE.get(error.errno or 0)
        return f"{cause}. {tr(advice)}" if advice else cause
    if isinstance(error, ValidationError):
        return describe_validation_error(error)
    if is_out_of_memory(error):
        return tr("There is not enough memory. Close other programs and try again.")
    return tr(
        "An unexpected error occurred ({kind}): {error}", kind=type(error).__name__, error=error
    )


def is_out_of_memory(error: BaseException) -> bool:
    # Of torch's allocators, only CUDA's has an error class of its own.
    phrases = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)


def parse_options[Options: BaseModel](kind: type[Options], values: Mapping[str, object]) -> Options:
    """Validate options that a user gave, and raise `UserError` if one is invalid."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise UserError(describe_validation_error(error)) from None
