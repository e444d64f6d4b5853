"""The journal's files. Each line holds one transaction, and names the transaction before it.

A line is `RECORDING PARENT POSITION CHECKSUM`. Whoever appends must hold a lock on the folder. For
the study's own journal, that is the database's write lock.
"""

import os
import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from octcadx.permissions import create_file

_FILE_BYTES, _ENDING_BYTES = 1_000_000, 128
_ENDING = re.compile(rb" (\d+)-(\w+) (\d+)-(\w+) ([0-9a-f]{8})\n\Z")
_WITHDRAWN = b"--------\n"


class JournalPosition(NamedTuple):
    """Identifies a state of the study by a growing number and a random token."""

    number: int
    token: str


class JournalEntry(NamedTuple):
    """One recorded transaction, which leads from the state `parent` to the state `position`."""

    parent: JournalPosition
    position: JournalPosition
    recording: bytes


def append(folder: Path, entries: Sequence[JournalEntry]) -> tuple[Path, int]:
    """Write entries through to the disk. Returns their file, and the offset at which they end."""
    files = _files(folder)
    if not files or files[-1].stat().st_size >= _FILE_BYTES:
        files.append(folder / f"journal {entries[0].position.number:010}.log")
        if not files[-1].exists():
            create_file(files[-1]).close()
    file, content = files[-1], b"".join(map(_line, entries))
    with file.open("r+b", buffering=0) as stream:
        if size := stream.seek(0, os.SEEK_END):
            stream.seek(size - 1)
            if stream.read(1) != b"\n":  # a torn line must not corrupt the next one
                content = b"\n" + content
        try:
            rest = memoryview(content)
            while rest:
                rest = rest[stream.write(rest) :]
            os.fsync(stream.fileno())
        except OSError as error:
            with suppress(OSError):
                stream.truncate(size)
            error.filename = str(file)
            raise
    return file, size + len(content)


def withdraw(file: Path, end: int) -> None:
    """Cancel the entry that ends at `end`. Overwriting it in place needs no space and no lock."""
    with suppress(OSError), file.open("r+b") as stream:
        stream.seek(end - len(_WITHDRAWN))
        stream.write(_WITHDRAWN)


def last(folder: Path) -> JournalEntry | None:
    """The last entry, or None. Its recording may be left empty."""
    for file in reversed(_files(folder)):
        if found := _ENDING.search(_ending_of(file)):
            return _entry(found, b"")
        if entries := _read(file):
            return entries[-1]
    return None


def read(folder: Path, first: int = 0) -> list[JournalEntry]:
    """The intact entries, from number `first` on."""
    files = _files(folder)
    entries = (entry for file in files[len(_before(files, first)) :] for entry in _read(file))
    return [entry for entry in entries if entry.position.number >= first]


def is_torn(folder: Path) -> bool:
    """Whether the journal ends in a line that is neither an entry nor a withdrawn entry."""
    for file in _files(folder)[-1:]:
        with suppress(OSError):
            lines = file.read_bytes().splitlines(keepends=True)
            return bool(lines) and not (_parse(lines[-1]) or lines[-1].endswith(_WITHDRAWN))
        return True
    return False


def lineage(
    entries: Iterable[JournalEntry], after: int, head: JournalPosition | None = None
) -> list[JournalEntry]:
    """The entries that lead to `head`, or else to the last entry, oldest first, across any gaps.

    If a process was killed before it committed an entry, that entry is the parent of no later one,
    and is left out.
    """
    found: list[JournalEntry] = []
    for entry in sorted(entries, reverse=True, key=lambda entry: entry.position.number):
        wanted = found[-1].parent if found else head or entry.position
        follows = entry.position == wanted or entry.position.number < wanted.number
        if follows and entry.position.number > after:
            found.append(entry)
    return found[::-1]


def have_diverged(ours: Iterable[JournalEntry], theirs: Iterable[JournalEntry]) -> bool:
    """Whether two journals belong to different studies, or to copies that have both changed."""
    tokens = dict(entry.position for entry in ours)
    return any(tokens.get(number, token) != token for _, (number, token), _ in theirs)


def prune(folder: Path, first: int) -> None:
    """Delete the files that hold nothing from number `first` on."""
    for file in _before(_files(folder), first):
        with suppress(OSError):
            file.unlink()


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"journal {'[0-9]' * 10}.log"))


def _before(files: list[Path], first: int) -> list[Path]:
    return [file for file in files if int(file.stem.split()[1]) <= first][:-1]


def _ending_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _ENDING_BYTES))
        return stream.read()


def _read(file: Path) -> list[JournalEntry]:
    entries = []
    with suppress(OSError), file.open("rb") as lines:  # what cannot be read shows as a gap
        for entry in filter(None, map(_parse, lines)):
            entries.append(entry)
    return entries


def _line(entry: JournalEntry) -> bytes:
    checked = entry.recording + " {}-{} {}-{} ".format(*entry.parent, *entry.position).encode()
    return b"%s%08x\n" % (checked, zlib.crc32(checked))


def _parse(line: bytes) -> JournalEntry | None:
    found = _ENDING.search(line, max(0, len(line) - _ENDING_BYTES))
    if found and zlib.crc32(line[: found.start(5)]) == int(found[5], 16):
        return _entry(found, line[: found.start()])
    return None


def _entry(ending: re.Match[bytes], recording: bytes) -> JournalEntry:
    parent, position = (JournalPosition(int(ending[n]), ending[n + 1].decode()) for n in (1, 3))
    return JournalEntry(parent, position, recording)
