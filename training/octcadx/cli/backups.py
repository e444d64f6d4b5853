"""Commands that back a study up, and restore it."""

from pathlib import Path
from typing import Annotated

import typer

import octcadx
from octcadx.cli.output import StudyArgument, exit_on, progress_bars, say
from octcadx.errors import UserError


def backup(
    study: StudyArgument,
    to: Annotated[
        Path | None, typer.Option(help="A folder on a second disk, for this and all later backups.")
    ] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop using the second disk.")] = False,
) -> None:
    """Back a study up now, or choose its second disk."""
    if to and stop:
        raise UserError("Give either --to or --stop.")
    opened = octcadx.Study(study)
    with progress_bars() as progress:
        if to or stop:
            result = octcadx.set_second_disk(opened, to, progress)
        else:
            result = octcadx.back_up(opened, progress)
    if result.failures:
        raise typer.Exit(1)  # each was logged to standard error as it happened
    say(result.summary)
    exit_on([], result.notes)


def restore(
    study: StudyArgument,
    source: Annotated[
        Path | None,
        typer.Option("--from", help="Its folder on a second disk. STUDY may then be a new folder."),
    ] = None,
) -> None:
    """Rebuild a damaged study from its backups and journal, and list what is lost."""
    with progress_bars() as progress:
        restored = octcadx.restore_study(study, source, progress)
    say(restored.summary)
    exit_on(restored.lost, restored.notes)
