"""Commands that work with synthetic scans, for users who have no scans yet."""

from pathlib import Path
from typing import Annotated

import typer

from octcadx.cli.output import print_text, progress_bars
from octcadx.cli.studies import open_window
from octcadx.files import demo_folder


def simulate(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder to write the scans into.")
    ],
    patients: Annotated[int, typer.Option(min=1, max=10_000, help="The number of patients.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="The seed for the random numbers.")] = 0,
    volumes: Annotated[
        int, typer.Option(min=1, max=12, help="The number of volumes for each patient.")
    ] = 3,
    frames: Annotated[
        int, typer.Option(min=1, max=100, help="The number of frames in each volume.")
    ] = 10,
    hard: Annotated[
        bool,
        typer.Option(
            "--hard",
            help="Make the lesions faint and small, and add tissue that mimics them, shadows, "
            "motion and some wrong labels.",
        ),
    ] = False,
    device: Annotated[
        int,
        typer.Option(
            min=0,
            help="The scanner. Each number has its own pixel size, noise and grey scale.",
        ),
    ] = 0,
) -> None:
    """Write synthetic scans to try the program on.

    Their ground truth is written to table.csv, patches.csv and the masks folder.
    """
    from octcadx.operations.demo import simulate_scans

    with progress_bars() as progress:
        table = simulate_scans(folder, patients, seed, volumes, frames, progress, hard, device)
    print_text(f"Wrote {patients * volumes} synthetic volumes, listed in {table}.")


def demo(
    study: Annotated[
        Path | None,
        typer.Argument(help="The folder for the demo. By default, one in your user data folder."),
    ] = None,
    window: Annotated[bool, typer.Option(help="Open the window at the end.")] = True,
) -> None:
    """Train a model on synthetic scans, and show its result for a new patient."""
    from octcadx.operations.demo import prepare_demo

    folder = study or demo_folder()
    with progress_bars() as progress:
        example = prepare_demo(folder, progress)
    print_text(f"The demo study is {folder}. All its scans are synthetic.")
    print_text(f"{example.verdict}: {example.path}")
    if window:
        open_window(folder, example.path)
