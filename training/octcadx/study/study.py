"""A study: one folder, with one SQLite file beside its runs and models."""

import getpass
import os
from pathlib import Path
from typing import Self

from octcadx.errors import StudyDamagedError, UserError
from octcadx.files import require_empty
from octcadx.language import tr, tr_noop
from octcadx.permissions import make_study_folder, restrict_to
from octcadx.progress import ProgressCallback, no_progress
from octcadx.study.database import Database, has_backups
from octcadx.study.exams.findings import FindingRepository
from octcadx.study.exams.verdicts import renew_findings
from octcadx.study.labels import LabelRepository
from octcadx.study.masks import MaskRepository
from octcadx.study.models import ModelRepository
from octcadx.study.recovery.restore import RestoreResult, restore
from octcadx.study.runs import RunRepository
from octcadx.study.scans import ScanRepository
from octcadx.study.settings import Settings

STUDY_FILE = "study.octcadx"
SUBFOLDERS = ("backups", "cache", "comparisons", "kept", "models", "reports", "runs")


def study_folder(path: str | os.PathLike[str]) -> Path | None:
    """The study that a path names, by its folder or its file; None if it names none."""
    folder = Path(path).resolve()
    folder = folder.parent if folder.name == STUDY_FILE else folder
    return folder if (folder / STUDY_FILE).is_file() or has_backups(folder / STUDY_FILE) else None


def restore_study(
    path: str | os.PathLike[str],
    source: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = no_progress,
) -> RestoreResult:
    """Rebuild a damaged study from its backups and journal.

    `source` is its folder on a second disk. With that, `path` may be a new folder.
    """
    if source is None or study_folder(path):
        folder = _required_folder(path)
    else:
        require_empty(folder := Path(path).resolve())
    database = Database(folder / STUDY_FILE, getpass.getuser())
    return restore(database, Path(source).resolve() if source else None, progress)


def _required_folder(path: str | os.PathLike[str]) -> Path:
    if folder := study_folder(path):
        return folder
    words = tr_noop("{path}: not a study, as it has no {study_file}.")
    raise UserError(tr(words, path=path, study_file=STUDY_FILE))


class Study:
    def __init__(self, path: str | os.PathLike[str], author: str | None = None) -> None:
        """Open a study. Actions are recorded under `author`, by default the login name."""
        self.folder = folder = _required_folder(path)
        ours = [folder / name for name in (STUDY_FILE, *SUBFOLDERS)]
        restrict_to(folder, [*ours, *folder.glob("backups/*")])
        self.database = Database(folder / STUDY_FILE, author or getpass.getuser())
        self.database.bring_up_to_date()
        stored = self.database.rows("SELECT json FROM settings")[0][0]
        try:
            self.settings = Settings.model_validate_json(stored)
        except ValueError as error:
            raise StudyDamagedError(self.database.file) from error
        self.scans = ScanRepository(self.database)
        self.labels = LabelRepository(self.database, self.settings)
        self.masks = MaskRepository(self.database)
        self.runs = RunRepository(self.database)
        self.models = ModelRepository(self.database)
        self.findings = FindingRepository(self.database)
        renew_findings(self)

    @classmethod
    def create(cls, path: str | os.PathLike[str], settings: Settings | None = None) -> Self:
        folder = Path(path)
        if study_folder(folder):
            raise UserError(tr("{folder}: there is already a study here.", folder=folder))
        for ours in (folder / "runs", folder / "models"):
            if ours.exists():
                raise UserError(
                    tr("{ours}: a study would write here. Choose another folder.", ours=ours)
                )
        make_study_folder(folder)
        Database(folder / STUDY_FILE, "").create((settings or Settings()).model_dump_json())
        return cls(folder)
