"""Makes a command's options from a run configuration, so that they match the window's form."""

import inspect
from collections.abc import Callable
from typing import Any

import typer

from octcadx.runs.config import RunConfig

_FLAGS = {"start": ["--from"], "input_kind": ["--input"], "allow_long": ["--allow-long"]}


def options_of[Command: Callable[..., Any]](
    config: type[RunConfig],
) -> Callable[[Command], Command]:
    """Replace the `**options` of a command with an option for each field of `config`."""

    def add(command: Command) -> Command:
        options = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=typer.Option(
                    ... if field.is_required() else field.default,
                    *_FLAGS.get(name, []),
                    help=field.description,
                ),
                annotation=field.annotation,
            )
            for name, field in config.fields_in_order().items()
        ]
        own = list(inspect.signature(command).parameters.values())[:-1]
        command.__signature__ = inspect.Signature([*own, *options])  # type: ignore[attr-defined]
        return command

    return add
