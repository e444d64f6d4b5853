"""Commands that score and evaluate."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import octcadx
from octcadx.cli.output import (
    JsonOption,
    StudyArgument,
    exit_on,
    percent,
    progress_bars,
    say,
    say_json,
    say_table,
)

if TYPE_CHECKING:
    from octcadx.jobs.scoring import Score

ModelOption = Annotated[str | None, typer.Option(help="A model's name. Default: the active one.")]
_NOTICE = "For research use only."


def score(
    study: StudyArgument,
    files: Annotated[list[Path] | None, typer.Argument(help="Default: the study's scans.")] = None,
    model: ModelOption = None,
    json: JsonOption = False,
) -> None:
    """Give each volume its heat matrix and verdict."""
    opened = octcadx.Study(study)
    with progress_bars() as progress:
        scores = octcadx.score(opened, files or None, model, progress)
    chosen = opened.models.get(model)
    if json:
        say_json([_document(result, chosen.card.synthetic) for result in scores])
    else:
        for result in scores:
            mark = " (synthetic)" * result.synthetic
            mark += f" ({result.reason})" if result.reason else ""
            if result.risk is not None and result.path.is_dir():
                mark += f" (read as one volume of {len(result.risk)} frames)"
            say(f"{result.verdict or 'not read':<11}{result.path}{mark}")
        say(f"Model '{chosen.name}'. {chosen.card.summary} {_NOTICE}")
    exit_on([result.error for result in scores if result.error])


def _document(result: "Score", synthetic_model: bool) -> dict[str, Any]:
    document: dict[str, Any] = {"path": str(result.path), "verdict": result.verdict}
    if result.risk is None:
        return document | {"risk": None, "error": result.error}
    risk = [[None if math.isnan(cell) else cell for cell in row] for row in result.risk.tolist()]
    about = {"classes": result.classes, "reason": result.reason}
    return document | {"risk": risk, "synthetic": result.synthetic or synthetic_model, **about}


def segment(
    study: StudyArgument,
    out: Annotated[Path, typer.Option(help="The folder to write the masks into.")],
    files: Annotated[list[Path] | None, typer.Argument(help="Default: the study's scans.")] = None,
    model: ModelOption = None,
    json: JsonOption = False,
) -> None:
    """Write each volume's regions as a TIFF mask."""
    with progress_bars() as progress:
        results = octcadx.segment(octcadx.Study(study), out, files or None, model, progress)
    if json:
        say_json([{k: v and str(v) for k, v in vars(result).items()} for result in results])
    else:
        say(f"Wrote {sum(bool(result.mask) for result in results)} masks into {out}. {_NOTICE}")
    exit_on([result.error for result in results if result.error])


def evaluate(study: StudyArgument, model: ModelOption = None, json: JsonOption = False) -> None:
    """Measure a model on the study's test patients."""
    with progress_bars() as progress:
        report = octcadx.evaluate(octcadx.Study(study), model, progress)
    if json:
        say_json(report)
    else:
        _say_report(report)
    exit_on(report["failures"])


def _say_report(report: dict[str, Any]) -> None:
    data = "synthetic " * report["synthetic"]
    say(f"Model '{report['model']}' on {report['patients']} {data}test patients. {_NOTICE}")
    if figures := report.get("segmentation"):
        say(f"\nFrames with a mask: {figures['frames']}")
        rows = [*figures["iou_by_region"].items(), ("mean", figures["iou"])]
        say_table(("region", "IoU"), ((region, percent(iou)) for region, iou in rows))
    else:
        _say_verdict_figures(report["patch"], report["volume"], report["classes"])


def _say_verdict_figures(patch: dict[str, Any], volume: dict[str, Any], classes: list[str]) -> None:
    say(f"\nPatches: {patch['count']} scored, and {patch['unreadable']} unreadable")
    if patch["count"]:
        auc = "undefined" if patch["auc"] is None else f"{patch['auc']:.4f}"
        say_table(("", "value", "95% interval"), [*_figure_rows(patch), ("AUC", auc, "")])
        say("")
        confusion = zip(classes, patch["confusion"], strict=True)
        say_table(("label \\ called", *classes), ((name, *row) for name, row in confusion))
    if volume["count"]:
        say(f"\nVolumes with pathology: {volume['count']}")
        say_table(("", "value", "95% interval"), _figure_rows(volume))
        say("")
        verdicts = volume["verdicts_by_pathology"]
        rows = ((pathology, *counts.values()) for pathology, counts in verdicts.items())
        say_table(("pathology \\ verdict", *verdicts["high-risk"]), rows)


def _figure_rows(figures: dict[str, Any]) -> list[tuple[str, str, str]]:
    names = {"two_way_accuracy": "two-way accuracy", "ppv": "PPV", "npv": "NPV"}
    return [
        (names.get(key, key), percent(figures[key]), " to ".join(map(percent, interval or ())))
        for key, interval in figures["intervals"].items()
    ]
