"""Faults that a user can mend, and how they are put into words."""

from pydantic import ValidationError


class UserError(Exception):
    """Its message names the file and the cause, and is shown without a traceback."""


MENDABLE = (UserError, OSError, ValidationError, MemoryError)


def describe(error: BaseException) -> str:
    """One plain message for any fault."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, ValidationError):
        return "; ".join(
            ": ".join([*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")])
            for fault in error.errors()
        )
    if isinstance(error, MemoryError):
        return "There is not enough memory. Close other programs and try again."
    return f"Unexpected {type(error).__name__}: {error}"
