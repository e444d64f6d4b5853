"""Commands that start, list, resume and cancel runs."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

import octcadx
from octcadx.cli.models import model_document
from octcadx.cli.options import options_of
from octcadx.cli.output import (
    JsonOption,
    StudyArgument,
    print_json,
    print_table,
    print_text,
    print_warning,
    progress_bars,
)
from octcadx.errors import UserError
from octcadx.progress import ProgressCallback, format_duration
from octcadx.runs.config import FinetuneConfig, PretrainConfig, RunConfig

if TYPE_CHECKING:
    from octcadx.study.models import Model
    from octcadx.study.runs import Run
    from octcadx.study.study import Study

HoldOption = Annotated[
    bool,
    typer.Option(
        "--hold",
        help="Create the run without starting it, to start it later or on several machines.",
    ),
]


@options_of(PretrainConfig)
def pretrain(
    study: StudyArgument, json: JsonOption = False, hold: HoldOption = False, **options: Any
) -> None:
    """Pre-train an encoder on the training patients' scans, without labels."""
    _start(octcadx.Study(study), PretrainConfig(**options), json, hold)


@options_of(FinetuneConfig)
def finetune(
    study: StudyArgument, json: JsonOption = False, hold: HoldOption = False, **options: Any
) -> None:
    """Train a model on the training patients' patch labels, pathology or masks."""
    _start(octcadx.Study(study), FinetuneConfig(**options), json, hold)


def runs(
    study: StudyArgument,
    resume: Annotated[str | None, typer.Option(help="Continue the run with this name.")] = None,
    cancel: Annotated[
        str | None, typer.Option(help="Stop the run with this name, or take it out of the queue.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """List a study's runs, or resume or cancel one."""
    opened = octcadx.Study(study)
    if cancel is not None:
        if (run := opened.runs.named(cancel)).ended:
            raise UserError(f"The run '{cancel}' is {run.state}, so there is nothing to cancel.")
        opened.runs.cancel(run.id)
    if resume is not None:
        _wait_for(opened, partial(octcadx.resume, opened, resume), json)
    elif json:
        print_json([_document(run) for run in opened.runs.all()])
    else:
        rows = [(run.id, run.name, run.state, _remark(run)) for run in opened.runs.all()]
        print_table(("", "run", "state", ""), rows)


def _start(study: Study, config: RunConfig, json: bool, hold: bool) -> None:
    from octcadx.operations.run_queue import queue_run
    from octcadx.operations.train import train

    if not hold:
        _wait_for(study, partial(train, study, config), json)
        return
    run = queue_run(study, config)
    study.runs.hold(run.id, "Created to be started later.")
    if json:
        print_json(_document(study.runs.get(run.id)))
    else:
        print_text(
            f"Created '{run.name}', run number {run.id}. Start it with `octcadx runs --resume`."
        )


def _wait_for(study: Study, train: Callable[[ProgressCallback], Model], json: bool) -> None:
    from octcadx.study.runs import RunNeedsConfirmation

    try:
        with progress_bars() as progress:
            model = train(progress)
    except RunNeedsConfirmation as held:
        raise UserError(f"{held} Use `octcadx runs --resume`, or --allow-long.") from held
    if notes := study.runs.get(model.id).message:
        print_warning(notes)
    if json:
        print_json(model_document(model))
        return
    print_text(
        f"Trained '{model.name}'{', now active' if model.active else ''}. {model.card.summary}"
    )
    if not model.active and model.role != "pretrained":
        print_text(
            "To use this model, make it active in the window or with `octcadx models --activate`."
        )


def _remark(run: Run) -> str:
    if run.state != "running" or not (steps := run.steps()[0]):
        return run.message
    step = steps[-1]
    left = f", about {format_duration(step.seconds_left)} left" if step.seconds_left else ""
    return f"{step.stage}: {step.done} of {step.total}{left}"


def _document(run: Run) -> dict[str, object]:
    config = run.config.model_dump(mode="json")
    return {
        "id": run.id,
        "name": run.name,
        "state": run.state,
        "remark": _remark(run),
        "config": config,
    }
