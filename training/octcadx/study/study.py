"""A study is a folder that holds one SQLite file, together with its runs and models."""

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
from octcadx.study.exams.verdict_inputs import rebuild_findings
from octcadx.study.frame_hashes import FrameHashRepository
from octcadx.study.labels import LabelRepository
from octcadx.study.masks import MaskRepository
from octcadx.study.models import ModelRepository
from octcadx.study.patients import PatientRepository
from octcadx.study.reader_studies import ReaderStudyRepository
from octcadx.study.recovery.restore import RestoreResult, restore
from octcadx.study.runs import RunRepository
from octcadx.study.scans import ScanRepository
from octcadx.study.settings import Settings

STUDY_FILE = "study.octcadx"
SUBFOLDERS = ("backups", "cache", "comparisons", "kept", "models", "reports", "runs")


def study_folder(path: str | os.PathLike[str]) -> Path | None:
    """The folder of the study at `path`, which is its folder or file. None if there is no study."""
    folder = Path(path).resolve()
    folder = folder.parent if folder.name == STUDY_FILE else folder
    return folder if (folder / STUDY_FILE).is_file() or has_backups(folder / STUDY_FILE) else None


def restore_study(
    path: str | os.PathLike[str],
    source: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = no_progress,
) -> RestoreResult:
    """Rebuild a damaged study from its backups and journal, and report what could not be restored.

    `source` is the study's backup folder on a second disk, or the folder that contains it. With
    `source`, `path` may also be a new or empty folder. A study that is not damaged is refused.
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
    message = tr_noop("{path}: not a study, because it has no file {study_file}.")
    raise UserError(tr(message, path=path, study_file=STUDY_FILE))


class Study:
    """An open study, which holds scans, patients, labels, masks, exams, runs and models.

    Each attribute such as `scans`, `labels` or `models` is a repository that reads and changes one
    kind of data. Several threads and processes may use the same study at once.
    """

    def __init__(self, path: str | os.PathLike[str], author: str | None = None) -> None:
        """Open the study at `path`, which is its folder or its file.

        Actions are recorded under `author`, by default the login name. A study of an older format
        is backed up and then upgraded.
        """
        self.folder = folder = _required_folder(path)
        self.database = Database(folder / STUDY_FILE, author or getpass.getuser())
        self.database.check_format()
        own_paths = [folder / name for name in (STUDY_FILE, *SUBFOLDERS)]
        restrict_to(folder, [*own_paths, *folder.glob("backups/*")])
        self.database.migrate()
        stored = self.database.rows("SELECT json FROM settings")[0][0]
        try:
            self.settings = Settings.model_validate_json(stored)
        except ValueError as error:
            raise StudyDamagedError(self.database.file) from error
        self.scans = ScanRepository(self.database)
        self.patients = PatientRepository(self.database)
        self.frame_hashes = FrameHashRepository(self.database)
        self.labels = LabelRepository(self.database, self.settings)
        self.masks = MaskRepository(self.database)
        self.reader_studies = ReaderStudyRepository(self.database)
        self.runs = RunRepository(self.database)
        self.models = ModelRepository(self.database)
        self.findings = FindingRepository(self.database)
        rebuild_findings(self)

    @classmethod
    def create(cls, path: str | os.PathLike[str], settings: Settings | None = None) -> Self:
        """Create a study in the folder `path`, and open it. Its settings are then fixed."""
        folder = Path(path)
        if study_folder(folder):
            raise UserError(tr("{folder}: there is already a study here.", folder=folder))
        for reserved in (folder / "runs", folder / "models"):
            if reserved.exists():
                message = tr_noop(
                    "{path}: this already exists, and a new study would write its own files "
                    "there. Choose another folder."
                )
                raise UserError(tr(message, path=reserved))
        make_study_folder(folder)
        Database(folder / STUDY_FILE, "").create((settings or Settings()).model_dump_json())
        return cls(folder)
