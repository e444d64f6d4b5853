"""Atomic writes: after a crash or a power cut, a file is either complete or unchanged."""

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
    """Yield an empty draft file, which replaces `file` if the block ends without an error."""
    # The name is random, since two processes may write the same file.
    draft = file.with_name(f"{file.name}.{secrets.randbelow(10**9)}.draft")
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
    """Delete old draft files, which killed processes have left behind."""
    for draft in folder.glob("*.[0-9]*.draft"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime >= seconds_old:
                draft.unlink()


def require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise UserError(
            tr("{folder}: this folder is not empty. Choose a new folder.", folder=folder)
        )


def write_new(file: Path, content: bytes) -> None:
    """Write a file at a path that the user typed. An existing file is never overwritten."""
    _prepare_new_file(file)
    atomic_write(file, content)


def write_private(file: Path, content: bytes) -> bool:
    """Write a new file that only its owner may read. Return False if the disk cannot do that."""
    _prepare_new_file(file)
    with atomic_path(file) as draft:
        draft.unlink()
        private = create_private_file(draft)
        with draft.open("r+b") as stream:
            stream.write(content)
    return private


def _prepare_new_file(file: Path) -> None:
    if file.exists():
        raise UserError(tr("{file}: this file exists already. Choose another name.", file=file))
    make_folder(file.parent)
