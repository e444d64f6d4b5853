"""The command that lists, compares and chooses models."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import octcadx
from octcadx.cli.output import (
    JsonOption,
    StudyArgument,
    exit_if_failed,
    percent,
    print_json,
    print_table,
    print_text,
    progress_bars,
)

if TYPE_CHECKING:
    from octcadx.evaluation.results import MetricName
    from octcadx.study.models import Model
    from octcadx.study.study import Study

_COMPARED: tuple[MetricName, ...] = ("accuracy", "sensitivity", "specificity")


def models(
    study: StudyArgument,
    activate: Annotated[
        str | None, typer.Option(help="Make the model with this name the active one.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Measure the models on the same validation patients.")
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
        print_json([model_document(model) for model in opened.models.all()])
    else:
        header = ("model", "task", "recipe", "from", "labels", "own validation", "")
        print_table(header, map(_row, opened.models.all()))


def _compare(study: Study, json: bool) -> None:
    with progress_bars() as progress:
        result = octcadx.compare_models(study, progress)
    if json:
        print_json(asdict(result))
    else:
        print_text(result.summary)
        rows = []
        for model in study.models.all():
            if metrics := result.figures.get(model.name):
                name, _, _, origin, labels, _, active = _row(model)
                rows.append(
                    (name, origin, labels, *(percent(metrics.get(k)) for k in _COMPARED), active)
                )
        if rows:
            print_table(("model", "from", "labels", *_COMPARED, ""), rows)
        for name in (*result.figures, *result.left_out):
            print_text(f"{name}: {result.remark(name)}")
    exit_if_failed(result.failures)


def model_document(model: Model) -> dict[str, object]:
    """Return a model's card for JSON, without the record of the data that it has seen."""
    card = model.card.model_dump(mode="json", exclude={"seen"})
    return {"name": model.name, "active": model.active, **card}


def _row(model: Model) -> tuple[object, ...]:
    card = model.card
    validation = "" if card.role == "pretrained" else percent(card.validation_accuracy)
    if "iou" in card.validation:
        validation = f"IoU {card.validation['iou']:.2f}"
    return (
        model.name,
        card.task,
        card.recipe,
        card.origin,
        sum(card.fitted_labels.values()),
        f"{validation} (synthetic)".strip() if card.synthetic else validation,
        "active" if model.active else "",
    )
