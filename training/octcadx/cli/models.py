"""The command that lists, compares and chooses models."""

from dataclasses import asdict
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
    from octcadx.study.models import Model
    from octcadx.study.study import Study


def models(
    study: StudyArgument,
    activate: Annotated[str | None, typer.Option(help="Make this model the active one.")] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Measure them on the same validation patients.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """List or compare a study's models, or choose the active one."""
    opened = octcadx.Study(study)
    if activate is not None:
        opened.models.activate(activate)
    if compare:
        _compare(opened, json)
    elif json:
        say_json([summary(model) for model in opened.models.all()])
    else:
        header = ("model", "task", "recipe", "from", "labels", "own validation", "")
        say_table(header, map(_row, opened.models.all()))


def _compare(study: Study, json: bool) -> None:
    with progress_bars() as progress:
        result = octcadx.compare_models(study, progress)
    if json:
        say_json(asdict(result))
    else:
        say(result.summary)
        keys, rows = ("accuracy", "sensitivity", "specificity"), []
        for model in study.models.all():
            if figures := result.figures.get(model.name):
                name, _, _, origin, labels, _, active = _row(model)
                rows.append((name, origin, labels, *(percent(figures[k]) for k in keys), active))
        if rows:
            say_table(("model", "from", "labels", *keys, ""), rows)
        for name in (*result.figures, *result.left_out):
            say(f"{name}: {result.remark(name)}")
    exit_on(result.failures)


def summary(model: Model) -> dict[str, Any]:
    card = model.card.model_dump(mode="json", exclude={"seen"})
    return {"name": model.name, "active": model.active, **card}


def _row(model: Model) -> tuple[object, ...]:
    card = model.card
    figure = "" if card.role == "pretrained" else percent(card.validation_accuracy)
    if "iou" in card.validation:
        figure = f"IoU {card.validation['iou']:.2f}"
    return (
        model.name,
        card.task,
        card.recipe,
        card.origin,
        sum(card.fitted_labels.values()),
        f"{figure}{' (synthetic)' * card.synthetic}".strip(),
        "active" * model.active,
    )
