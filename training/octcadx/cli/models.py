"""The command that lists and chooses models."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import octcadx
from octcadx.cli.output import JsonOption, StudyArgument, percent, say_json, say_table

if TYPE_CHECKING:
    from octcadx.study.models import Model


def models(
    study: StudyArgument,
    activate: Annotated[str | None, typer.Option(help="Make this model the active one.")] = None,
    json: JsonOption = False,
) -> None:
    """List a study's models, or choose the active one."""
    store = octcadx.Study(study).models
    if activate is not None:
        store.activate(activate)
    if json:
        say_json([summary(model) for model in store.all()])
        return
    header = ("model", "task", "recipe", "from", "labels", "validation", "")
    say_table(header, map(_row, store.all()))


def summary(model: "Model") -> dict[str, Any]:
    card = model.card.model_dump(mode="json", exclude={"seen"})
    return {"name": model.name, "active": model.active, **card}


def _row(model: "Model") -> tuple[object, ...]:
    card = model.card
    figure = "" if card.role == "pretrained" else percent(card.validation_accuracy)
    if "iou" in card.validation:
        figure = f"IoU {card.validation['iou']:.2f}"
    return (
        model.name,
        card.task,
        card.recipe,
        card.parent or ("published" if card.published else "random"),
        sum(card.fitted_labels.values()),
        f"{figure}{' (synthetic)' * card.synthetic}".strip(),
        "active" * model.active,
    )
