"""Commands that train and choose models."""

import inspect
from typing import TYPE_CHECKING, Annotated, Any

import typer

import octcadx
from octcadx.cli.output import (
    JsonOption,
    StudyArgument,
    complain,
    percent,
    progress_bars,
    say,
    say_json,
    say_table,
)
from octcadx.study.config import FinetuneConfig

if TYPE_CHECKING:
    from octcadx.study.models import Model


def finetune(study: StudyArgument, json: JsonOption = False, **options: Any) -> None:
    """Train a model on the training patients' patch labels."""
    opened = octcadx.Study(study)
    with progress_bars() as progress:
        model = octcadx.finetune(opened, progress, **options)
    if notes := opened.runs.get(model.id).message:
        complain(notes)
    if json:
        say_json(_summary(model))
    elif model.active:
        say(f"Trained '{model.name}', the active model. {model.card.summary}")
    else:
        say(f"Trained '{model.name}'. {model.card.summary}")
        say("It is not active: choose it in the window, or with `octcadx models --activate`.")


# The options are the run configuration's fields, so the form and the command cannot drift apart.
finetune.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        *list(inspect.signature(finetune).parameters.values())[:-1],
        *(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=typer.Option(field.default, help=field.description),
                annotation=field.annotation,
            )
            for name, field in FinetuneConfig.model_fields.items()
        ),
    ]
)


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
        say_json([_summary(model) for model in store.all()])
        return
    say_table(
        ("model", "recipe", "labels", "validation accuracy", ""),
        (
            (
                model.name,
                model.card.recipe,
                sum(model.card.fitted_labels.values()),
                percent(model.card.validation_accuracy) + " (synthetic)" * model.card.synthetic,
                "active" * model.active,
            )
            for model in store.all()
        ),
    )


def _summary(model: "Model") -> dict[str, Any]:
    card = model.card.model_dump(mode="json", exclude={"seen"})
    return {"name": model.name, "active": model.active, **card}
