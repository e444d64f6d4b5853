"""Trained models and their predictions. A model is listed only once its files are complete."""

import hashlib
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.segmentation import Segmentation
from octcadx.errors import UserError
from octcadx.files import atomic_write, remove_drafts
from octcadx.imaging.appearance import AppearanceFeatures
from octcadx.language import tr, tr_noop
from octcadx.runs.config import RunConfig
from octcadx.study.card import FORMAT, ModelCard, ModelRole
from octcadx.study.database import Database
from octcadx.study.exams.findings import write_finding
from octcadx.study.history import ActionKind
from octcadx.study.out_of_fold import OutOfFold, read_out_of_fold, write_out_of_fold
from octcadx.study.runs import Run, RunCancelled

Weights = dict[str, NDArray[Any]]
_CARD, _WEIGHTS = "card.json", "weights.safetensors"
_NO_MODEL = {
    "verdict": tr_noop("{study}: there is no model yet. Label some patches, and fine-tune."),
    "segmentation": tr_noop(
        "{study}: there is no segmentation model yet. Paint or import masks, and fine-tune."
    ),
}
_WRONG_ROLE = {
    "verdict": tr_noop(
        "The model '{name}' gives verdicts, and does not segment. Choose a segmentation model."
    ),
    "segmentation": tr_noop(
        "The model '{name}' segments, and gives no verdict. Choose another model."
    ),
    "pretrained": tr_noop("The model '{name}' is only pre-trained. Fine-tune from it first."),
}


@dataclass(frozen=True)
class Model:
    """A trained model of a study. Its folder holds its card and its weights.

    Its `role` says whether it gives verdicts, segments, or is only pre-trained. The `active` model
    of a role is the one that is used when no model is named.
    """

    id: int
    name: str
    role: ModelRole
    active: bool
    folder: Path

    @property
    def weights(self) -> Path:
        """The path of the weights file."""
        return self.folder / _WEIGHTS

    @cached_property
    def card(self) -> ModelCard:
        """The model's card, which describes its network, training and validation."""
        file = self.folder / _CARD
        try:
            return ModelCard.model_validate_json(file.read_bytes())
        except (OSError, ValidationError) as error:
            message = tr_noop(
                "{file}: this model file is missing or damaged, or comes from a later version of "
                "octcadx or from before 0.1.0. Choose another model."
            )
            raise UserError(tr(message, file=file)) from error

    def read_weights(self) -> Weights:
        """Load the weights, and verify them against the card's checksum."""
        checksum = self.card.checksum
        with suppress(SafetensorError, OSError):
            weights = safetensors.load_file(self.weights)
            if checksum == checksum_of(weights):
                return weights
        message = tr_noop("{file}: this model file is missing or damaged. Choose another model.")
        raise UserError(tr(message, file=self.weights))

    def read_out_of_fold(self) -> OutOfFold:
        """Load the predictions that were made while their patients were held out of training."""
        return read_out_of_fold(self.folder)


def checksum_of(weights: Weights) -> str:
    """SHA-256 of the tensors. Without it, one flipped bit could silently give wrong verdicts."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(weights[name]).data)
    return digest.hexdigest()


class ModelRepository:
    """Lists, adds and activates the study's models, and stores their predictions."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Model]:
        rows = self._database.rows("SELECT id, name, role, active FROM models ORDER BY id")
        return [
            Model(model_id, name, role, bool(active), self._folder(model_id))
            for model_id, name, role, active in rows
        ]

    def active(self, role: ModelRole = "verdict") -> Model | None:
        return next((model for model in self.all() if model.active and model.role == role), None)

    def with_id(self, model_id: int | None) -> Model | None:
        return next((model for model in self.all() if model.id == model_id), None)

    def get(self, name: str | None = None, role: ModelRole = "verdict") -> Model:
        """The model of that name, or else the active one in that role."""
        models, study = self.all(), self._database.file.parent
        for model in models:
            if (model.active and model.role == role) if name is None else model.name == name:
                return model
        if name is None and (inactive := [model.name for model in models if model.role == role]):
            message = tr_noop(
                "{study}: no model is active. Make '{name}' active, or choose a model by name."
            )
            raise UserError(tr(message, study=study, name=inactive[-1]))
        if name is None:
            raise UserError(tr(_NO_MODEL[role], study=study))
        names = ", ".join(model.name for model in models) or tr("none")
        message = tr_noop("{study}: no model is named '{name}'. The study's models are: {names}.")
        raise UserError(tr(message, study=study, name=name, names=names))

    def get_for_role(self, role: ModelRole, name: str | None = None) -> Model:
        """Like `get`, but refuses a model that has another role."""
        model = self.get(name, role)
        if model.role != role:
            raise UserError(tr(_WRONG_ROLE[model.role], name=model.name))
        return model

    def add(
        self,
        run: Run,
        card: ModelCard,
        weights: Weights,
        message: str,
        out_of_fold: OutOfFold | None = None,
    ) -> Model:
        """Store a run's model and finish the run. It becomes active if its role has none active."""
        self._write(run.id, card, weights, out_of_fold)
        with self._database.transaction() as sql:
            finish = "UPDATE runs SET state = 'finished', message = ? WHERE id = ? AND state = ?"
            if not sql.execute(finish, (message, run.id, "running")).rowcount:
                raise RunCancelled
            active_roles = [role for (role,) in sql.execute("SELECT role FROM models WHERE active")]
            active = card.role not in ("pretrained", *active_roles)
            name = _insert_model(sql, run.id, run.name, active, card.role)
        return self.get(name)

    def add_finished(
        self,
        config: RunConfig,
        card: ModelCard,
        weights: Weights,
        out_of_fold: OutOfFold | None = None,
    ) -> Model:
        """Add an imported or tuned model, together with a finished run. It is not made active."""
        with self._database.transaction() as sql:
            action = self._database.record(sql, ActionKind.IMPORT_MODEL)
            query = "INSERT INTO runs VALUES (NULL, ?, ?, 'finished', '')"
            model_id = sql.execute(query, (action, config.model_dump_json())).lastrowid or 0
            self._write(model_id, card, weights, out_of_fold)
            name = _insert_model(sql, model_id, config.name, False, card.role)
        return self.get(name)

    def copy_predictions(self, source: Model, copy: Model) -> None:
        """Copy the stored predictions to a model that has the same weights."""
        query = "INSERT OR IGNORE INTO predictions SELECT ?, digest, arrays FROM predictions"
        with self._database.transaction() as sql:
            sql.execute(f"{query} WHERE model = ?", (copy.id, source.id))

    def activate(self, name: str) -> None:
        model = self.get(name)
        if model.role == "pretrained":
            raise UserError(tr(_WRONG_ROLE[model.role], name=name))
        with self._database.transaction() as sql:
            self._database.record(sql, ActionKind.ACTIVATE_MODEL, model=model.id)
            sql.execute("UPDATE models SET active = 0 WHERE role = ?", (model.role,))
            sql.execute("UPDATE models SET active = 1 WHERE id = ?", (model.id,))

    def prediction(self, model: Model, digest: str) -> Prediction | None:
        arrays = self._arrays(model, digest)
        return Prediction(**arrays) if arrays else None

    def latest_offsets(self, model: Model, count: int) -> list[tuple[str, AppearanceFeatures]]:
        """The patient and the offset of the study's last scored scans, the oldest first."""
        query = """
            SELECT digest, patient FROM scans CROSS JOIN predictions USING (digest)
            WHERE model = ? ORDER BY scans.id DESC LIMIT ?
        """
        return [
            (patient or digest, prediction.offset)
            for digest, patient in reversed(self._database.rows(query, model.id, count))
            if (prediction := self.prediction(model, digest))
        ]

    def segmentation(self, model: Model, digest: str) -> Segmentation | None:
        arrays = self._arrays(model, digest)
        return Segmentation(**arrays) if arrays else None

    def store(
        self,
        model: Model,
        digest: str,
        result: Prediction | Segmentation,
        finding: VolumeFinding | None = None,
    ) -> None:
        """Store a model's result for a scan, and any finding, in one transaction."""
        row = (model.id, digest, safetensors.save(vars(result)))
        with self._database.transaction() as sql:
            sql.execute("INSERT OR REPLACE INTO predictions VALUES (?, ?, ?)", row)
            if finding:
                write_finding(sql, model.id, digest, finding)

    def _arrays(self, model: Model, digest: str) -> dict[str, Any] | None:
        query = "SELECT arrays FROM predictions WHERE model = ? AND digest = ?"
        for (stored,) in self._database.rows(query, model.id, digest):
            with suppress(SafetensorError):  # a damaged result is computed again
                return safetensors.load(stored)
        return None

    def _write(
        self, model_id: int, card: ModelCard, weights: Weights, out_of_fold: OutOfFold | None
    ) -> None:
        folder = self._folder(model_id)
        folder.mkdir(parents=True, exist_ok=True)
        remove_drafts(folder, seconds_old=0)
        card = card.model_copy(update={"format": FORMAT, "checksum": checksum_of(weights)})
        atomic_write(folder / _WEIGHTS, safetensors.save(weights))
        write_out_of_fold(folder, out_of_fold or {})
        atomic_write(folder / _CARD, card.model_dump_json(indent=2).encode())

    def _folder(self, model_id: int) -> Path:
        # Folders are numbered, because a model's name may not be a valid file name.
        return self._database.file.parent / "models" / str(model_id)


def _insert_model(
    sql: sqlite3.Connection, model_id: int, name: str, active: bool, role: ModelRole
) -> str:
    """Add the model's row, and return its name, which is made unique."""
    while sql.execute("SELECT 1 FROM models WHERE name = ?", (name,)).fetchone():
        name += f"-{model_id}"
    sql.execute("INSERT INTO models VALUES (?, ?, ?, ?)", (model_id, name, active, role))
    return name
