"""Importing whatever a person hands over: scans, or one table of scans or of labels."""

from collections.abc import Sequence
from pathlib import Path

from octcadx.language import tr
from octcadx.progress import Progress
from octcadx.study.importing import Imported, import_scans, import_table
from octcadx.study.label_tables import import_patch_labels
from octcadx.study.sheets import TABLE_SUFFIXES
from octcadx.study.study import Study
from octcadx.study.tables import columns_of


def take_in(study: Study, paths: Sequence[Path], progress: Progress) -> Imported:
    if len(paths) != 1 or paths[0].suffix.lower() not in TABLE_SUFFIXES:
        return import_scans(study, paths, progress)
    if not columns_of(paths[0], ("path", "frame", "patch")):
        return import_table(study, paths[0], progress)
    result = import_patch_labels(study, paths[0], progress)
    result.notes.insert(0, tr("Labels imported: {labels:,}.", labels=result.labels))
    return result
