"""Faults that a user can mend, and how they are put into words."""

import errno
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from octcadx.language import tr, tr_noop


class UserError(Exception):
    """Its message names the file and the cause, and is shown without a traceback."""


class StudyDamagedError(UserError):
    """The study's database file is damaged or lost, and a restore can rebuild it."""

    def __init__(self, file: Path) -> None:
        message = tr_noop(
            "{file}: this study file is damaged. "
            "Restore it from its backups with Restore, or with `octcadx restore`."
        )
        super().__init__(tr(message, file=file))
        self.file = file


MENDABLE = (UserError, OSError, ValidationError, MemoryError)
NO_SPACE = tr_noop("The disk is full. Free some space, and try again.")
NO_RIGHT = tr_noop(
    "It is read-only, or another program holds it. "
    "Get the right to write there, or work on a copy in a folder of your own."
)
_REMEDIES = dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), NO_SPACE)
_REMEDIES |= dict.fromkeys((errno.EROFS, errno.EACCES), NO_RIGHT)
# Pydantic's own words, for the faults that typing into a form can cause.
_INVALID = {
    "int_parsing": tr_noop("Input should be a valid integer, unable to parse string as an integer"),
    "float_parsing": tr_noop("Input should be a valid number, unable to parse string as a number"),
    "finite_number": tr_noop("Input should be a finite number"),
    "greater_than": tr_noop("Input should be greater than {gt:g}"),
    "greater_than_equal": tr_noop("Input should be greater than or equal to {ge}"),
    "less_than": tr_noop("Input should be less than {lt}"),
    "less_than_equal": tr_noop("Input should be less than or equal to {le}"),
    "multiple_of": tr_noop("Input should be a multiple of {multiple_of}"),
    "string_too_long": tr_noop("String should have at most {max_length} characters"),
}


def describe_error(error: BaseException) -> str:
    """One plain message for any fault."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        remedy = _REMEDIES.get(error.errno or 0)
        return f"{cause}. {tr(remedy)}" if remedy else cause
    if isinstance(error, ValidationError):
        return "; ".join(map(_invalid, error.errors()))
    if is_out_of_memory(error):
        return tr("There is not enough memory. Close other programs and try again.")
    return tr("Unexpected {kind}: {error}", kind=type(error).__name__, error=error)


def is_out_of_memory(error: BaseException) -> bool:
    # Of torch's allocators, only CUDA's has an error class of its own.
    words = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
    return isinstance(error, MemoryError) or any(some in str(error) for some in words)


def _invalid(fault: ErrorDetails) -> str:
    cause = fault["msg"].removeprefix("Value error, ")
    if fault["type"] in _INVALID:
        cause = tr(_INVALID[fault["type"]], **fault.get("ctx", {}))
    return ": ".join([*(tr(str(field)) for field in fault["loc"]), cause])
