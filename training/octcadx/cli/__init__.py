"""The `octcadx` command: thin wrappers around the Python API.

Each command imports the engine only when it runs, so that `--help` and `--version` are quick.
"""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from octcadx.cli import (
    backups,
    clinic,
    demo,
    evaluation,
    exam,
    labels,
    models,
    scoring,
    studies,
    training,
)
from octcadx.cli.output import print_warning
from octcadx.errors import EXPECTED_ERRORS, describe_error
from octcadx.garbage import reduce_garbage_collection

_CLINIC = "Read exams in the clinic"
_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Get started": [demo.demo, demo.simulate, studies.init, studies.view],
    "Manage a study's data": [
        studies.import_,
        studies.export,
        studies.duplicates,
        backups.backup,
        backups.restore,
    ],
    _CLINIC: [clinic.watch, clinic.exams, clinic.report],
    "Label patches": [labels.suggest, labels.labels],
    "Train models": [training.pretrain, training.finetune, training.runs, models.models],
    "Apply a model": [scoring.score, scoring.segment],
    "Evaluate models": [
        evaluation.evaluate,
        evaluation.tune,
        evaluation.compare,
        evaluation.readers,
    ],
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for group, commands in _COMMANDS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=group)(command)
app.add_typer(exam.app, name="exam", rich_help_panel=_CLINIC)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"octcadx {version('napari-octcadx')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Read cervical OCT scans, and train and evaluate models for them. For research use only.

    New users can start with `octcadx demo`. For a command's options, add --help after its name.
    """


def main() -> None:
    reduce_garbage_collection()
    # A name that the terminal cannot encode must not end a command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="octcadx")
    except EXPECTED_ERRORS as error:
        print_warning(describe_error(error))
        sys.exit(1)
