"""Imports a model file, after checking that its card matches its weights."""

import json
import os
import subprocess
import sys
from pathlib import Path

from octcadx.errors import UserError
from octcadx.exchange.model_files import add_model_file, read_model_file
from octcadx.language import current_language, tr
from octcadx.study.models import Model
from octcadx.study.study import Study

_TIMEOUT_SECONDS = 300


def import_model(study: Study, file: str | os.PathLike[str]) -> Model:
    """Add a model file that `export_model` wrote to a study, and return the new model.

    The model is not made active: choose it with `study.models.activate(name)`.
    """
    contents = read_model_file(Path(file))
    if contents.card.layout is None:
        _check_by_building(Path(file))
    return add_model_file(study, contents)


def _check_by_building(file: Path) -> None:
    """Build the network in another process, since the window must not load torch."""
    module = "octcadx.learning.networks.checking"
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", module, str(file), current_language()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_TIMEOUT_SECONDS,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.SubprocessError as error:
        raise UserError(
            tr(
                "{file}: the network in this model file could not be built. Choose another model.",
                file=file,
            )
        ) from error
    if refusal := json.loads(done.stdout.splitlines()[-1]):
        raise UserError(refusal)
