"""Commands that need no scans of one's own."""

from pathlib import Path
from typing import Annotated

import typer

from octcadx.cli.output import progress_bars, say
from octcadx.cli.studies import open_window
from octcadx.files import demo_folder


def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write.")],
    patients: Annotated[int, typer.Option(min=1, max=10_000)] = 20,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    volumes: Annotated[int, typer.Option(min=1, max=12, help="For each patient.")] = 3,
    frames: Annotated[int, typer.Option(min=1, max=100, help="In each volume.")] = 10,
) -> None:
    """Write synthetic scans, with their truth in table.csv, patches.csv and masks."""
    from octcadx.operations.demo import simulate_scans

    with progress_bars() as progress:
        table = simulate_scans(folder, patients, seed, volumes, frames, progress)
    say(f"Wrote {patients * volumes} synthetic volumes, listed in {table}.")


def demo(
    study: Annotated[Path | None, typer.Argument(help="Default: in your data folder.")] = None,
    window: Annotated[bool, typer.Option(help="Open the window at the end.")] = True,
) -> None:
    """Simulate scans, train a model on them, and show it a patient that it has not seen."""
    from octcadx.operations.demo import prepare_demo

    folder = study or demo_folder()
    with progress_bars() as progress:
        shown = prepare_demo(folder, progress)
    say(f"The demo study is {folder}. All in it is synthetic.")
    say(f"{shown.verdict}: {shown.path}")
    if window:
        open_window(folder, shown.path)
