"""Commands that measure: evaluating, tuning, comparing methods, and reader studies."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import octcadx
from octcadx.cli.models import summary
from octcadx.cli.output import (
    JsonOption,
    ModelOption,
    StudyArgument,
    complain,
    exit_on,
    progress_bars,
    say,
    say_json,
    say_table,
)
from octcadx.errors import UserError

if TYPE_CHECKING:
    from octcadx.evaluation.document import ReportSection

OutOption = Annotated[
    Path | None,
    typer.Option(help="A new folder for HTML, CSV and JSON. Default: in the study's reports/."),
]
_DAY = 86_400


def evaluate(
    study: StudyArgument,
    model: ModelOption = None,
    external: Annotated[
        Path | None, typer.Option(help="Test on all this study's patients.")
    ] = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Measure a model on the test patients. With --json, files are written only to --out."""
    from octcadx.evaluation.document import new_report_folder
    from octcadx.evaluation.evaluate import evaluation_of
    from octcadx.evaluation.tables import sections
    from octcadx.files import require_empty

    opened, page = octcadx.Study(study), None
    if folder := out or (None if json else new_report_folder(opened.folder, "evaluation")):
        require_empty(folder)
    with progress_bars() as progress:
        found = evaluation_of(
            opened, model, progress, octcadx.Study(external) if external else None
        )
        if folder:
            from octcadx.evaluation.report import write_evaluation

            page = write_evaluation(found, folder, progress)
    if json:
        say_json(found.report)
    else:
        _say_sections(sections(found.report))
        say(f"\nThe report, with its plots, is {page}")
    exit_on(list(found.failures.values()))


def tune(
    study: StudyArgument,
    sensitivity: Annotated[float, typer.Option(help="The share to find, such as 0.95.")],
    model: ModelOption = None,
    voter: Annotated[Literal["cross", "trained"], typer.Option(help="Which decides.")] = "cross",
    name: Annotated[str, typer.Option(help="The tuned model's.")] = "",
    json: JsonOption = False,
) -> None:
    """Copy a model, with a threshold and patient rule chosen on validation patients."""
    from octcadx.evaluation.tables import side_by_side, voters

    with progress_bars() as progress:
        tuned = octcadx.tune(octcadx.Study(study), sensitivity, model, voter, name, progress)
    if json:
        say_json(summary(tuned.model) | {"tuning": tuned.figures})
        return
    both = voters(tuned.figures)
    both.tables = [*both.tables, side_by_side("", "", {"patients": tuned.figures["patient"]})]
    _say_sections([both])
    say("\nThese are the validation patients that it was tuned on, so they flatter it.")
    say(f"Made '{tuned.model.name}', which is not active. {tuned.model.card.summary}")


def compare(
    study: StudyArgument,
    grid: Annotated[Path, typer.Argument(help="A TOML file: see examples/.")],
    out: OutOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it costs.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=64, help="Runs at once. Default: one for each GPU.")
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Drop its finished runs, and use today's data.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Train and test a grid of methods, backbones and label fractions. Run it again to go on."""
    from octcadx.evaluation.document import new_report_folder
    from octcadx.experiments.report import write_comparison
    from octcadx.experiments.tables import sections
    from octcadx.files import require_empty

    opened = octcadx.Study(study)
    if out:
        require_empty(out)
    plan = octcadx.plan_comparison(opened, grid, workers, restart)
    (complain if json else say)(plan.summary)
    if dry_run:
        if json:
            say_json({"runs": len(plan.jobs), "to_do": len(plan.waiting), "seconds": plan.seconds})
        return
    if plan.waiting and not yes and sys.stdin.isatty():
        typer.confirm("Start?", default=True, abort=True, err=True)
    elif plan.seconds > _DAY and not yes:
        raise UserError("That is more than a day. To go ahead, add --yes.")
    with progress_bars() as progress:
        results = octcadx.run_comparison(plan, progress)
    page = write_comparison(results, out or new_report_folder(opened.folder, grid.stem))
    if json:
        say_json(results)
    else:
        _say_sections(sections(results))
        say(f"\nThe report, with its curves, is {page}")
    exit_on(plan.faults)


def readers(
    study: StudyArgument,
    new: Annotated[str | None, typer.Option(help="Start one with this name.")] = None,
    level: Annotated[Literal["patches", "volumes"], typer.Option()] = "patches",
    count: Annotated[int | None, typer.Option(min=1, help="Default: all.")] = None,
    seed: int = 0,
    json: JsonOption = False,
) -> None:
    """List or start reader studies. They are read in the window, and `evaluate` reports them."""
    opened = octcadx.Study(study)
    if new is not None:
        octcadx.start_reader_study(opened, new, level, count, seed)
    rows = [
        (one.name, one.level, len(one.items), f"Reader {number}" * bool(name), name, len(answers))
        for one in octcadx.reader_studies(opened)
        for number, (name, answers) in enumerate(one.answers.items() or [("", {})], 1)
    ]
    header = "study", "level", "items", "in reports", "reader", "answered"
    if json:
        say_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        say_table(header, rows)


def duplicates(study: StudyArgument, json: JsonOption = False) -> None:
    """List the same pixels under two names or two patients."""
    with progress_bars() as progress:
        found = octcadx.find_duplicates(octcadx.Study(study), progress)
    if json:
        say_json([vars(one) | {"paths": list(map(str, one.paths))} for one in found])
        return
    for one in found:
        whose = " and ".join(name or "an unknown patient" for name in dict.fromkeys(one.patients))
        say(f"{'One scan' if one.whole else 'A frame in common'}, of {whose}:")
        say("\n".join(f"  {path}" for path in one.paths))
    say(f"Duplicates: {len(found)}.")


def _say_sections(sections: Iterable[ReportSection]) -> None:
    for section in sections:
        say("\n".join([f"\n{section.title}" * bool(section.title), *filter(None, section.remarks)]))
        for table in section.tables:
            say(table.title)
            say_table(table.header, table.rows)
