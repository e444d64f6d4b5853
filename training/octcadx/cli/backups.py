"""Commands that back up and restore a study."""

from pathlib import Path
from typing import Annotated

import typer

import octcadx
from octcadx.cli.output import StudyArgument, exit_if_failed, print_text, progress_bars
from octcadx.errors import UserError


def backup(
    study: StudyArgument,
    to: Annotated[
        Path | None,
        typer.Option(help="Copy this and all later backups to this folder on a second disk."),
    ] = None,
    stop: Annotated[
        bool, typer.Option("--stop", help="Stop copying backups to the second disk.")
    ] = False,
) -> None:
    """Back up a study now, or choose a second disk for its backups."""
    if to and stop:
        raise UserError("Give either --to or --stop, but not both.")
    opened = octcadx.Study(study)
    with progress_bars() as progress:
        if to or stop:
            result = octcadx.set_second_disk(opened, to, progress)
        else:
            result = octcadx.back_up(opened, progress)
    if result.failures:
        raise typer.Exit(1)  # each was logged to standard error as it happened
    print_text(result.summary)
    exit_if_failed([], result.notes)


def restore(
    study: StudyArgument,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            help="Restore from this folder on a second disk. STUDY may then be a new folder.",
        ),
    ] = None,
) -> None:
    """Rebuild a damaged study from its backups and journal, and list any lost work."""
    with progress_bars() as progress:
        restored = octcadx.restore_study(study, source, progress)
    print_text(restored.summary)
    exit_if_failed(restored.lost, restored.notes)
