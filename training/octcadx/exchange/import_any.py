"""Imports whatever a user provides: scans, a table of scans, or a table of patch labels."""

from collections.abc import Sequence
from pathlib import Path

from octcadx.exchange.label_tables import import_patch_labels
from octcadx.exchange.scan_import import ImportResult, import_scans, import_table
from octcadx.language import tr
from octcadx.progress import ProgressCallback
from octcadx.study.study import Study
from octcadx.tables.reading import columns_of
from octcadx.tables.sheets import TABLE_SUFFIXES


def import_any(study: Study, paths: Sequence[Path], progress: ProgressCallback) -> ImportResult:
    if len(paths) != 1 or paths[0].suffix.lower() not in TABLE_SUFFIXES:
        return import_scans(study, paths, progress)
    if not columns_of(paths[0], ("path", "frame", "patch")):
        return import_table(study, paths[0], progress)
    result = import_patch_labels(study, paths[0], progress)
    result.notes.insert(0, tr("Labels imported: {labels:,}.", labels=result.labels))
    return result
