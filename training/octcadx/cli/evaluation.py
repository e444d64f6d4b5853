"""Commands that evaluate and tune models, compare methods, and manage reader studies."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import octcadx
from octcadx.cli.models import model_document
from octcadx.cli.output import (
    JsonOption,
    ModelOption,
    StudyArgument,
    exit_if_failed,
    print_json,
    print_table,
    print_text,
    print_warning,
    progress_bars,
)
from octcadx.errors import UserError

if TYPE_CHECKING:
    from octcadx.evaluation.document import ReportSection

OutOption = Annotated[
    Path | None,
    typer.Option(
        help="Write the HTML, CSV and JSON files to this new folder. "
        "By default, write them under the study's reports folder."
    ),
]
_SECONDS_PER_DAY = 86_400


def evaluate(
    study: StudyArgument,
    model: ModelOption = None,
    external: Annotated[
        Path | None, typer.Option(help="Test on all the patients of this other study instead.")
    ] = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Measure a model on the test patients, and write a report.

    With --json, the report is written only if you also give --out.
    """
    from octcadx.evaluation.document import new_report_folder
    from octcadx.evaluation.evaluate import run_evaluation
    from octcadx.evaluation.tables import sections
    from octcadx.files import require_empty

    opened, page = octcadx.Study(study), None
    if folder := out or (None if json else new_report_folder(opened.folder, "evaluation")):
        require_empty(folder)
    with progress_bars() as progress:
        evaluation = run_evaluation(
            opened, model, progress, octcadx.Study(external) if external else None
        )
        if folder:
            from octcadx.evaluation.report import write_evaluation

            page = write_evaluation(evaluation, folder, progress)
    if json:
        print_json(evaluation.report)
    else:
        _print_sections(sections(evaluation.report))
        print_text(f"\nThe report, with its plots, is {page}")
    exit_if_failed(list(evaluation.failures.values()))


def tune(
    study: StudyArgument,
    sensitivity: Annotated[
        float, typer.Option(help="The share of high-risk volumes to find, such as 0.95.")
    ],
    model: ModelOption = None,
    voter: Annotated[
        Literal["cross", "trained"], typer.Option(help="The voting rule that gives the verdict.")
    ] = "cross",
    name: Annotated[str, typer.Option(help="The name of the tuned copy.")] = "",
    json: JsonOption = False,
) -> None:
    """Copy a model, and tune the copy to reach a sensitivity.

    The threshold and the patient rule are chosen on validation patients.
    """
    from octcadx.evaluation.tables import groups_table, voters_section

    with progress_bars() as progress:
        tuned = octcadx.tune(octcadx.Study(study), sensitivity, model, voter, name, progress)
    if json:
        print_json(
            model_document(tuned.model)
            | {"tuning": tuned.metrics, "device_note": tuned.device_note}
        )
        return
    section = voters_section(tuned.metrics)
    section.tables = [*section.tables, groups_table("", "", {"patients": tuned.metrics["patient"]})]
    _print_sections([section])
    print_text("\nThese metrics are optimistic, since the model was tuned on the same patients.")
    if tuned.device_note:
        print_text(tuned.device_note)
    print_text(f"Made '{tuned.model.name}', which is not active. {tuned.model.card.summary}")


def compare(
    study: StudyArgument,
    grid: Annotated[
        Path, typer.Argument(help="The grid, as a TOML file. See the examples folder.")
    ],
    out: OutOption = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Only print the number of runs and the estimated time."),
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Start without asking for confirmation.")
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, max=64, help="How many runs to train at once. By default, one for each GPU."
        ),
    ] = None,
    restart: Annotated[
        bool,
        typer.Option(
            "--restart", help="Discard the finished runs, and use the study's current data."
        ),
    ] = False,
    json: JsonOption = False,
) -> None:
    """Train and test a grid of methods, backbones and label fractions.

    To continue after an interruption, run the same command again.
    """
    from octcadx.evaluation.document import new_report_folder
    from octcadx.experiments.report import write_comparison
    from octcadx.experiments.tables import sections
    from octcadx.files import require_empty

    opened = octcadx.Study(study)
    if out:
        require_empty(out)
    plan = octcadx.plan_comparison(opened, grid, workers, restart)
    (print_warning if json else print_text)(plan.summary)
    if dry_run:
        if json:
            print_json(
                {"runs": len(plan.jobs), "to_do": len(plan.waiting), "seconds": plan.seconds}
            )
        return
    if plan.waiting and not yes and sys.stdin.isatty():
        typer.confirm("Start?", default=True, abort=True, err=True)
    elif plan.seconds > _SECONDS_PER_DAY and not yes:
        raise UserError("The comparison would take more than a day. To start it, add --yes.")
    with progress_bars() as progress:
        results = octcadx.run_comparison(plan, progress)
    page = write_comparison(results, out or new_report_folder(opened.folder, grid.stem))
    if json:
        print_json(results)
    else:
        _print_sections(sections(results))
        print_text(f"\nThe report, with its curves, is {page}")
    exit_if_failed(plan.errors)


def readers(
    study: StudyArgument,
    new: Annotated[str | None, typer.Option(help="Start a reader study with this name.")] = None,
    level: Annotated[
        Literal["patches", "volumes"],
        typer.Option(help="What the readers of a new study are shown."),
    ] = "patches",
    count: Annotated[
        int | None,
        typer.Option(min=1, help="The number of items in a new study. By default, all of them."),
    ] = None,
    seed: Annotated[int, typer.Option(help="The seed for choosing and ordering the items.")] = 0,
    json: JsonOption = False,
) -> None:
    """List the reader studies, or start one.

    Readers answer in the window, and `evaluate` reports their results.
    """
    opened = octcadx.Study(study)
    if new is not None:
        octcadx.start_reader_study(opened, new, level, count, seed)
    rows = [
        (one.name, one.level, len(one.items), f"Reader {n}" if name else "", name, len(answers))
        for one in octcadx.reader_studies(opened)
        for n, (name, answers) in enumerate(one.answers.items() or [("", {})], 1)
    ]
    header = "study", "level", "items", "in reports", "reader", "answered"
    if json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        print_table(header, rows)


def _print_sections(sections: Iterable[ReportSection]) -> None:
    for section in sections:
        heading = f"\n{section.title}" if section.title else ""
        print_text("\n".join([heading, *section.remarks]))
        for table in section.tables:
            print_text(table.title)
            print_table(table.header, table.rows)
