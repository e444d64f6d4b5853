"""Importing a model file, once its card is known to match its weights."""

import json
import os
import subprocess
import sys
from pathlib import Path

from octcadx.errors import UserError
from octcadx.exchange.model_files import adopt_model_file, read_model_file
from octcadx.language import current_language, tr
from octcadx.study.models import Model
from octcadx.study.study import Study

_PATIENCE_SECONDS = 300


def import_model(study: Study, file: str | os.PathLike[str]) -> Model:
    """Add an exported model to the study's list. It gives no verdict until it is made active."""
    contents = read_model_file(Path(file))
    if contents.card.layout is None:
        _check_by_building(Path(file))
    return adopt_model_file(study, contents)


def _check_by_building(file: Path) -> None:
    """In another process, since the window must not load torch."""
    module = "octcadx.learning.networks.checking"
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", module, str(file), current_language()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_PATIENCE_SECONDS,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.SubprocessError as error:
        raise UserError(
            tr("{file}: the network that its card describes could not be built.", file=file)
        ) from error
    if refusal := json.loads(done.stdout.splitlines()[-1]):
        raise UserError(refusal)
