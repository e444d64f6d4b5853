"""Commands about labels: what to label next, what there is, and what is in doubt."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic_core import to_jsonable_python

import octcadx
from octcadx.cli.output import (
    JsonOption,
    StudyArgument,
    complain,
    progress_bars,
    say,
    say_json,
    say_table,
)

if TYPE_CHECKING:
    from octcadx.operations.suggest import SuggestedPatch

WeightsOption = Annotated[
    Path | None, typer.Option(help="A folder with the published weights, if there is no network.")
]


def suggest(
    study: StudyArgument,
    count: Annotated[int, typer.Option(help="How many patches.")] = 20,
    test: Annotated[
        bool, typer.Option("--test", help="Test patients' patches instead, drawn at random.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the picks that are left to chance.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for their pictures, and a table to fill in.")
    ] = None,
    weights: WeightsOption = None,
    json: JsonOption = False,
) -> None:
    """List the patches most worth labelling next."""
    opened = octcadx.Study(study)
    with progress_bars() as progress:
        offered = octcadx.suggest(opened, count, test, seed, weights, progress, complain)
    none = f"No {'test' if test else 'training'} patient has a readable patch without a label."
    if out and offered:
        table = octcadx.write_worksheet(opened, offered, out)
        complain(f"Fill in the labels in {table}, and import it with --patch-labels.")
    _say_patches(offered, json, none)


def labels(
    study: StudyArgument,
    by_patient: Annotated[bool, typer.Option("--by-patient", help="A row to a patient.")] = False,
    doubtful: Annotated[
        bool, typer.Option("--doubtful", help="List those that a cross-validated model disputes.")
    ] = False,
    weights: WeightsOption = None,
    json: JsonOption = False,
) -> None:
    """Count a study's labels and say what is missing, or list the doubtful ones."""
    opened = octcadx.Study(study)
    if doubtful:
        with progress_bars() as progress:
            offered = octcadx.doubtful_labels(opened, weights, progress, complain)
        _say_patches(offered, json, "No label is disputed.")
        return
    tally, answers = octcadx.count_labels(opened), opened.settings.answers
    if json:
        say_json(to_jsonable_python(tally))
        return
    if by_patient:
        rows = (
            (p.patient or "?", p.split, *(p.labels[a] for a in answers)) for p in tally.patients
        )
        say_table(("patient", "split", *answers), rows)
    else:
        say_table(("", *answers), ((name, *(n[a] for a in answers)) for name, n in tally.totals))
    for line in tally.missing:
        say(line)


def _say_patches(offered: list[SuggestedPatch], json: bool, none: str) -> None:
    if json:
        say_json([asdict(one) | {"path": str(one.path)} for one in offered])
        return
    for one in offered:
        notes = [f"labelled {one.label}"] if one.label else []
        notes += [f"suggested {one.suggestion}"] if one.suggestion else []
        say(", ".join([f"{one.path}: frame {one.frame}", f"patch {one.patch}", *notes]))
    if not offered:
        say(none)
