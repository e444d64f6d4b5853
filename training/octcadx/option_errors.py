"""Plain, translated sentences for pydantic's validation errors, whose own text is never shown."""

import re
from collections.abc import Sequence

from more_itertools import map_reduce
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from octcadx.language import tr, tr_noop

# The keys are pydantic's error types, and the {fields} come from the error's context.
_MESSAGES = {
    kind: message
    for kinds, message in {
        "missing": tr_noop("A value is required."),
        "extra_forbidden": tr_noop("There is no option with this name. Check the spelling."),
        "int_type int_parsing int_from_float": tr_noop("The value must be a whole number."),
        "float_type float_parsing finite_number": tr_noop("The value must be a number."),
        "bool_type bool_parsing": tr_noop("The value must be true or false."),
        "string_type string_unicode": tr_noop("The value must be text."),
        "path_type": tr_noop("The value must be the path of a file or folder."),
        "list_type tuple_type": tr_noop("The value must be a list."),
        "dict_type model_type": tr_noop("The value must be a table of options."),
        "greater_than": tr_noop("The value must be greater than {gt}."),
        "greater_than_equal": tr_noop("The value must be at least {ge}."),
        "less_than": tr_noop("The value must be less than {lt}."),
        "less_than_equal": tr_noop("The value must be at most {le}."),
        "multiple_of": tr_noop("The value must be a multiple of {multiple_of}."),
        "string_too_long": tr_noop("The text must have at most {max_length} characters."),
        "too_short": tr_noop("The list has too few items. It needs at least {min_length}."),
        "too_long": tr_noop("The list has too many items. It may have at most {max_length}."),
    }.items()
    for kind in kinds.split()
}
_FIELD_NAME = re.compile(r"[a-z][a-z0-9_]*")


def describe_validation_error(error: ValidationError) -> str:
    """Name each invalid option once, and say what is wrong with it."""
    problems = map_reduce(error.errors(), _option_name, reducefunc=_problem)
    return " ".join(f"{name}: {problem}" if name else problem for name, problem in problems.items())


def _option_name(details: ErrorDetails) -> str:
    location = details["loc"]
    if details["type"] == "extra_forbidden":
        return str(location[-1])  # as the user spelled it
    # A location also has pydantic's labels for the members of a union, such as "literal['a']".
    for part, following in zip(location, (*location[1:], None), strict=False):
        if isinstance(part, str) and _FIELD_NAME.fullmatch(part):
            if isinstance(following, int):
                return tr("{option}, item {number}", option=tr(part), number=following + 1)
            return tr(part)
    return ""


def _problem(errors: Sequence[ErrorDetails]) -> str:
    """An option has several errors if its type is a union: one for each member."""
    kind, context = errors[0]["type"], errors[0].get("ctx", {})
    if kind in ("literal_error", "enum"):
        choices = ", ".join(e["ctx"]["expected"] for e in errors if e["type"] == kind)
        return tr("The value must be one of {choices}.", choices=choices.replace(" or ", ", "))
    if kind == "value_error" and "error" in context:  # from one of our own validators
        return str(context["error"])
    limits = {key: f"{x:g}" if isinstance(x, float) else x for key, x in context.items()}
    return tr(_MESSAGES[kind], **limits) if kind in _MESSAGES else tr("The value is not valid.")
