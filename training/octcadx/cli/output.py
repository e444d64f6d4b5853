"""Shared options and output. Results go to standard output, and the rest to standard error."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich import progress as bars
from rich.cells import cell_len, set_cell_size
from rich.console import Console

from octcadx.progress import ProgressCallback, ProgressUpdate

StudyArgument = Annotated[Path, typer.Argument(metavar="STUDY", help="The folder of the study.")]
ModelOption = Annotated[
    str | None, typer.Option(help="Use the model with this name. By default, use the active model.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]

# Users' text may hold brackets and colons, which are not markup.
_results = Console(markup=False, emoji=False, highlight=False)
_messages = Console(stderr=True, markup=False, emoji=False, highlight=False)


def print_text(text: str) -> None:
    _results.print(text, soft_wrap=True)


def print_warning(text: str) -> None:
    _messages.print(text, soft_wrap=True)


def print_json(document: object) -> None:
    print(json.dumps(document, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """rich's own table takes seconds for a long worklist, and cuts numbers short to fit."""
    lines = [[" ".join(str(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(set_cell_size, line, widths, strict=True)).rstrip())


def percent(fraction: float | None) -> str:
    return "undefined" if fraction is None else f"{fraction:.1%}"


def exit_if_failed(failures: Sequence[str], notes: Sequence[str] = ()) -> None:
    """Print the notes and failures, and exit with status 1 if there is any failure."""
    for message in (*notes, *failures):
        print_warning(message)
    if failures:
        raise typer.Exit(1)


@contextmanager
def progress_bars() -> Iterator[ProgressCallback]:
    """Show a bar for each stage on a terminal, or a line for each stage in a log."""
    display = bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=_messages,
    )
    tasks: dict[str, bars.TaskID] = {}

    def show(step: ProgressUpdate) -> None:
        if step.stage not in tasks:
            display.start()
            tasks[step.stage] = display.add_task(step.stage, total=step.total, completed=step.done)
        text = step.stage if step.loss is None else f"{step.stage}, loss {step.loss:.3f}"
        display.update(tasks[step.stage], completed=step.done, total=step.total, description=text)

    try:
        yield show
    finally:
        if tasks:
            display.stop()
