"""The study's own copies of watched scans. A device may empty its folder, or reuse a name."""

import shutil
from contextlib import suppress
from pathlib import Path

from octcadx.errors import UserError
from octcadx.files import atomic_write
from octcadx.language import tr, tr_noop
from octcadx.scans.reading import files_of, read_volume
from octcadx.study.study import Study

LOW_SPACE_BYTES = 5_000_000_000
"""Room for about forty exams of the usual size, which gives several days' notice."""


def copy_into_study(study: Study, source: Path, digest: str) -> Path | None:
    """Copy a scan's files byte for byte. None if their pixels no longer have this digest."""
    folder = _folder(study, digest)
    copy = folder / source.name
    if not _has_pixels(copy, digest):
        _remove(copy)
        try:
            (copy if source.is_dir() else folder).mkdir(parents=True, exist_ok=True)
            for file in files_of(source):
                atomic_write(copy / file.relative_to(source), file.read_bytes())
        finally:
            if not (intact := _has_pixels(copy, digest)):
                _remove(copy)
        return copy if intact else None
    return copy


def discard_copy(study: Study, digest: str) -> None:
    """Delete the copy of a file that has changed since, unless the study has it as a scan."""
    if not study.scans.with_digest(digest):
        _remove(_folder(study, digest))


def low_space_warning(study: Study) -> str | None:
    if shutil.disk_usage(study.folder).free >= LOW_SPACE_BYTES:
        return None
    message = tr_noop(
        "The study's disk has less than {gigabytes:,.0f} GB free. "
        "Free some space soon: when the disk is full, new scans cannot be imported."
    )
    return tr(message, gigabytes=LOW_SPACE_BYTES / 1e9)


def _folder(study: Study, digest: str) -> Path:
    return study.folder / "kept" / digest[:16]


def _has_pixels(copy: Path, digest: str) -> bool:
    with suppress(UserError):
        return read_volume(copy).digest == digest
    return False


def _remove(copy: Path) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    with suppress(OSError):
        copy.unlink()
