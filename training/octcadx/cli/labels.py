"""Commands that suggest patches to label, count the labels, and find doubtful ones."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic_core import to_jsonable_python

import octcadx
from octcadx.cli.output import (
    JsonOption,
    StudyArgument,
    print_json,
    print_table,
    print_text,
    print_warning,
    progress_bars,
)

if TYPE_CHECKING:
    from octcadx.operations.suggest import SuggestedPatch

WeightsOption = Annotated[
    Path | None,
    typer.Option(
        help="Read the pretrained ImageNet weights from this folder, on a computer that is offline."
    ),
]


def suggest(
    study: StudyArgument,
    count: Annotated[int, typer.Option(help="The number of patches to list.")] = 20,
    test: Annotated[
        bool, typer.Option("--test", help="List random patches of test patients instead.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="The seed for the random choices.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(
            help="Write pictures of the patches, and a table to fill in, to this new folder."
        ),
    ] = None,
    weights: WeightsOption = None,
    json: JsonOption = False,
) -> None:
    """List the patches that are most useful to label next."""
    opened = octcadx.Study(study)
    with progress_bars() as progress:
        patches = octcadx.suggest(opened, count, test, seed, weights, progress, print_warning)
    if_empty = f"No {'test' if test else 'training'} patient has a readable patch without a label."
    if out and patches:
        table = octcadx.write_worksheet(opened, patches, out)
        print_warning(f"Fill in the labels in {table}, and import it with --patch-labels.")
    _print_patches(patches, json, if_empty)


def labels(
    study: StudyArgument,
    by_patient: Annotated[
        bool, typer.Option("--by-patient", help="Print a row for each patient.")
    ] = False,
    doubtful: Annotated[
        bool,
        typer.Option(
            "--doubtful", help="List the labels that a cross-validated model disagrees with."
        ),
    ] = False,
    weights: WeightsOption = None,
    json: JsonOption = False,
) -> None:
    """Count the labels and say what is missing, or list doubtful labels."""
    opened = octcadx.Study(study)
    if doubtful:
        with progress_bars() as progress:
            patches = octcadx.doubtful_labels(opened, weights, progress, print_warning)
        _print_patches(patches, json, "No doubtful labels were found.")
        return
    counts, answers = octcadx.count_labels(opened), opened.settings.answers
    if json:
        print_json(to_jsonable_python(counts))
        return
    if by_patient:
        rows = (
            (p.patient or "?", p.split, *(p.labels[a] for a in answers)) for p in counts.patients
        )
        print_table(("patient", "split", *answers), rows)
    else:
        print_table(("", *answers), ((name, *(n[a] for a in answers)) for name, n in counts.totals))
    for line in counts.missing:
        print_text(line)


def _print_patches(patches: list[SuggestedPatch], json: bool, if_empty: str) -> None:
    if json:
        print_json([asdict(one) | {"path": str(one.path)} for one in patches])
        return
    for one in patches:
        notes = [f"labelled {one.label}"] if one.label else []
        notes += [f"suggested {one.suggestion}"] if one.suggestion else []
        print_text(", ".join([f"{one.path}: frame {one.frame}", f"patch {one.patch}", *notes]))
    if not patches:
        print_text(if_empty)
