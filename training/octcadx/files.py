"""Writing a file so that a kill or a power cut leaves it whole, or as it was."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_data_path

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.permissions import create_file, create_private_file, make_folder

_CHUNK_BYTES = 1 << 20


def demo_folder() -> Path:
    return user_data_path("octcadx", appauthor=False) / "demo"


def atomic_write(file: Path, content: bytes) -> None:
    with atomic_path(file) as draft, draft.open("wb") as stream:
        stream.write(content)


def atomic_copy(source: Path, file: Path, on_chunk: Callable[[], None] = lambda: None) -> None:
    with source.open("rb") as original, atomic_path(file) as draft, draft.open("wb") as stream:
        while chunk := original.read(_CHUNK_BYTES):
            stream.write(chunk)
            on_chunk()


@contextmanager
def atomic_path(file: Path) -> Iterator[Path]:
    """An empty file to fill, which takes the place of `file` if the block ends without an error."""
    draft = file.with_name(f"{file.name}.{secrets.randbelow(10**9)}.draft")  # two may write one
    try:
        create_file(draft).close()
        yield draft
        with draft.open("r+b") as stream:
            os.fsync(stream.fileno())
        draft.replace(file)
    except OSError as error:
        if error.filename in (None, str(draft), draft, str(file.parent)):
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


def require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise UserError(tr("{folder}: not empty. Choose a new folder.", folder=folder))


def write_new(file: Path, content: bytes) -> None:
    """For an export, whose path a user typed: it may be her only copy of something else."""
    _make_way(file)
    atomic_write(file, content)


def write_private(file: Path, content: bytes) -> bool:
    """As `write_new`, for its owner's eyes only. False if its disk cannot enforce that."""
    _make_way(file)
    with atomic_path(file) as draft:
        draft.unlink()
        private = create_private_file(draft)
        with draft.open("r+b") as stream:
            stream.write(content)
    return private


def _make_way(file: Path) -> None:
    if file.exists():
        raise UserError(tr("{file}: exists already. Choose another name.", file=file))
    make_folder(file.parent)
