"""A study: one folder, with one SQLite file beside its runs and models."""

import getpass
import os
from datetime import datetime
from pathlib import Path
from typing import Self

from octcadx.errors import UserError
from octcadx.language import later, tr
from octcadx.study.backups import backups_of, restore
from octcadx.study.database import Database, damage_of
from octcadx.study.findings import Findings
from octcadx.study.labels import Labels
from octcadx.study.masks import Masks
from octcadx.study.models import Models
from octcadx.study.runs import Runs
from octcadx.study.scans import Scans
from octcadx.study.settings import Settings

STUDY_FILE = "study.octcadx"


def study_folder(path: str | os.PathLike[str]) -> Path | None:
    """The study that a path names, by its folder or its file; None if it names none."""
    folder = Path(path).resolve()
    folder = folder.parent if folder.name == STUDY_FILE else folder
    return folder if (folder / STUDY_FILE).is_file() or backups_of(folder / STUDY_FILE) else None


def restore_study(path: str | os.PathLike[str]) -> datetime:
    """Take a damaged study back to its newest sound backup, and return when that was made."""
    database = Database(_required_folder(path) / STUDY_FILE, "")
    database.refuse_later()
    return restore(database.file)


def _required_folder(path: str | os.PathLike[str]) -> Path:
    if folder := study_folder(path):
        return folder
    words = later("{path}: not a study, as it has no {study_file}.")
    raise UserError(tr(words, path=path, study_file=STUDY_FILE))


class Study:
    def __init__(self, path: str | os.PathLike[str], author: str | None = None) -> None:
        """Open a study. Actions are recorded under `author`, by default the login name."""
        self.folder = folder = _required_folder(path)
        self.database = Database(folder / STUDY_FILE, author or getpass.getuser())
        self.database.bring_up_to_date()
        stored = self.database.rows("SELECT json FROM settings")[0][0]
        try:
            self.settings = Settings.model_validate_json(stored)
        except ValueError as error:
            raise UserError(damage_of(self.database.file)) from error
        self.scans = Scans(self.database)
        self.labels = Labels(self.database, self.settings)
        self.masks = Masks(self.database)
        self.runs = Runs(self.database)
        self.models = Models(self.database)
        self.findings = Findings(self.database)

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
        folder.mkdir(parents=True, exist_ok=True)
        Database(folder / STUDY_FILE, "").create((settings or Settings()).model_dump_json())
        return cls(folder)
