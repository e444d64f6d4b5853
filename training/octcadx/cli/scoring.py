"""Commands that apply a model to scans: `score` and `segment`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import octcadx
from octcadx.cli.output import (
    JsonOption,
    ModelOption,
    StudyArgument,
    exit_if_failed,
    print_json,
    print_text,
    progress_bars,
)

if TYPE_CHECKING:
    from octcadx.operations.score import ScoreResult

_NOTICE = "For research use only."
FilesArgument = Annotated[
    list[Path] | None,
    typer.Argument(help="The files or folders to read. By default, all the study's scans."),
]


def score(
    study: StudyArgument,
    files: FilesArgument = None,
    model: ModelOption = None,
    json: JsonOption = False,
) -> None:
    """Give each volume a heat matrix and a verdict."""
    opened = octcadx.Study(study)
    with progress_bars() as progress:
        scores = octcadx.score(opened, files or None, model, progress)
    chosen = opened.models.get(model)
    if json:
        print_json([_document(result, chosen.card.synthetic) for result in scores])
    else:
        for result in scores:
            notes = " (synthetic)" if result.synthetic else ""
            notes += f" ({result.reason})" if result.reason else ""
            if result.risk is not None and result.path.is_dir():
                notes += f" (read as one volume of {len(result.risk)} frames)"
            print_text(f"{result.verdict or 'not read':<11}{result.path}{notes}")
        print_text(f"Model '{chosen.name}'. {chosen.card.summary} {_NOTICE}")
    exit_if_failed([result.error for result in scores if result.error])


def _document(result: ScoreResult, synthetic_model: bool) -> dict[str, object]:
    document: dict[str, object] = {"path": str(result.path), "verdict": result.verdict}
    if result.risk is None:
        return document | {"risk": None, "error": result.error}
    risk = [[None if math.isnan(cell) else cell for cell in row] for row in result.risk.tolist()]
    about = {"classes": result.classes, "reason": result.reason}
    return document | {"risk": risk, "synthetic": result.synthetic or synthetic_model, **about}


def segment(
    study: StudyArgument,
    out: Annotated[Path, typer.Option(help="Write the masks into this folder.")],
    files: FilesArgument = None,
    model: ModelOption = None,
    json: JsonOption = False,
) -> None:
    """Segment each volume, and write its mask as a TIFF file."""
    with progress_bars() as progress:
        results = octcadx.segment(octcadx.Study(study), out, files or None, model, progress)
    if json:
        print_json([{k: v and str(v) for k, v in vars(result).items()} for result in results])
    else:
        print_text(
            f"Wrote {sum(bool(result.mask) for result in results)} masks into {out}. {_NOTICE}"
        )
    exit_if_failed([result.error for result in results if result.error])
