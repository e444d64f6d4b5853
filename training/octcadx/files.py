"""Writing a file so that a kill or a power cut leaves it whole, or as it was."""

import os
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from octcadx.errors import UserError
from octcadx.language import tr


def demo_folder() -> Path:
    return user_data_path("octcadx", appauthor=False) / "demo"


def write_whole(file: Path, content: bytes) -> None:
    draft = file.with_name(f"{file.name}.{os.getpid()}.draft")  # two may write one file
    try:
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    except OSError as error:
        error.filename = str(file)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def remove_drafts(folder: Path, seconds_old: float) -> None:
    """Those that a kill left."""
    for draft in folder.glob("*.[0-9]*.draft"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime >= seconds_old:
                draft.unlink()


def refuse_used(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise UserError(tr("{folder}: not empty. Choose a new folder.", folder=folder))


def write_new(file: Path, content: bytes) -> None:
    """For an export, whose path a user typed: it may be her only copy of something else."""
    if file.exists():
        raise UserError(tr("{file}: exists already. Choose another name.", file=file))
    file.parent.mkdir(parents=True, exist_ok=True)
    write_whole(file, content)
