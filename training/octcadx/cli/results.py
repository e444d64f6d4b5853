"""Commands that score and segment."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import octcadx
from octcadx.cli.output import (
    JsonOption,
    ModelOption,
    StudyArgument,
    exit_on,
    progress_bars,
    say,
    say_json,
)

if TYPE_CHECKING:
    from octcadx.operations.score import ScoreResult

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


def _document(result: ScoreResult, synthetic_model: bool) -> dict[str, Any]:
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
