"""Trained models, and their stored predictions. A model is listed only once it is whole."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError
from safetensors import numpy as safetensors

from octcadx.diagnosis.prediction import Prediction
from octcadx.errors import UserError
from octcadx.study.card import Card
from octcadx.study.database import Database
from octcadx.study.runs import Cancelled, Run

_CARD, _WEIGHTS = "card.json", "weights.safetensors"


@dataclass(frozen=True)
class Model:
    id: int
    name: str
    active: bool
    folder: Path

    @property
    def weights(self) -> Path:
        return self.folder / _WEIGHTS

    @cached_property
    def card(self) -> Card:
        file = self.folder / _CARD
        try:
            return Card.model_validate_json(file.read_bytes())
        except (OSError, ValidationError) as error:
            raise UserError(f"{file}: missing, damaged, or from a later version.") from error


class Models:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Model]:
        rows = self._database.rows("SELECT id, name, active FROM models ORDER BY id")
        return [Model(key, name, bool(active), self._folder(key)) for key, name, active in rows]

    def active(self) -> Model | None:
        return next((model for model in self.all() if model.active), None)

    def get(self, name: str | None = None) -> Model:
        """The model of that name, or else the active one."""
        models = self.all()
        for model in models:
            if model.active if name is None else model.name == name:
                return model
        study = self._database.file.parent
        if not models:
            raise UserError(f"{study}: there is no model yet. Label some patches, and fine-tune.")
        names = ", ".join(model.name for model in models)
        raise UserError(f"{study}: no model is named '{name}'. It has: {names}.")

    def add(self, run: Run, card: Card, weights: bytes, message: str) -> Model:
        """Finish a run. The study's first model becomes active; a later one waits to be chosen."""
        folder = self._folder(run.id)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in (
            (_WEIGHTS, weights),
            (_CARD, card.model_dump_json(indent=2).encode()),
        ):
            with (folder / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        with self._database.transaction() as sql:
            finish = "UPDATE runs SET state = 'finished', message = ? WHERE id = ? AND state = ?"
            if not sql.execute(finish, (message, run.id, "running")).rowcount:
                raise Cancelled
            taken = {name for (name,) in sql.execute("SELECT name FROM models")}
            name = run.config.name or f"{run.config.recipe}-{run.id}"
            while name in taken:
                name += f"-{run.id}"
            sql.execute("INSERT INTO models VALUES (?, ?, ?)", (run.id, name, not taken))
        return self.get(name)

    def activate(self, name: str) -> None:
        model = self.get(name)
        with self._database.transaction() as sql:
            self._database.record(sql, "activate", model=model.id)
            sql.execute("UPDATE models SET active = 0")
            sql.execute("UPDATE models SET active = 1 WHERE id = ?", (model.id,))

    def prediction(self, model: Model, digest: str) -> Prediction | None:
        query = "SELECT arrays FROM predictions WHERE model = ? AND digest = ?"
        rows = self._database.rows(query, model.id, digest)
        return Prediction(**safetensors.load(rows[0][0])) if rows else None

    def store_prediction(self, model: Model, digest: str, prediction: Prediction) -> None:
        row = (model.id, digest, safetensors.save(vars(prediction)))
        with self._database.transaction() as sql:
            sql.execute("INSERT OR IGNORE INTO predictions VALUES (?, ?, ?)", row)

    def _folder(self, model_id: int) -> Path:
        # Numbered, since a name is the user's text and may be no valid file name.
        return self._database.file.parent / "models" / str(model_id)
