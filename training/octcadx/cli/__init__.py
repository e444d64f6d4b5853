"""The `octcadx` command: thin wrappers round the Python API.

Each command imports the engine when it runs, so that `--help` is instant.
"""

import sys

import typer

from octcadx.cli import (
    backups,
    clinic,
    demo,
    evidence,
    exam,
    labels,
    models,
    results,
    studies,
    training,
)
from octcadx.cli.output import complain
from octcadx.errors import MENDABLE, describe_error
from octcadx.garbage import reduce_garbage_collection

app = typer.Typer(
    help="Read cervical OCT: label, train, score and evaluate. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(demo.simulate)
app.command()(studies.init)
app.command("import")(studies.import_)
app.command()(studies.view)
app.command()(backups.backup)
app.command()(backups.restore)
app.command()(clinic.watch)
app.command()(clinic.exams)
app.add_typer(exam.app, name="exam")
app.command()(clinic.report)
app.command()(labels.suggest)
app.command()(labels.labels)
app.command()(studies.export)
app.command()(training.pretrain)
app.command()(training.finetune)
app.command()(training.runs)
app.command()(models.models)
app.command()(results.score)
app.command()(results.segment)
app.command()(evidence.evaluate)
app.command()(evidence.tune)
app.command()(evidence.compare)
app.command()(evidence.readers)
app.command()(evidence.duplicates)


def main() -> None:
    reduce_garbage_collection()
    # A name that the terminal's encoding lacks must not end a command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="octcadx")
    except MENDABLE as error:
        complain(describe_error(error))
        sys.exit(1)
