"""Reads a comparison's grid from a TOML file, and expands it into jobs."""

import hashlib
import math
import tomllib
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from octcadx.errors import UserError, describe_error
from octcadx.language import tr, tr_noop
from octcadx.runs.config import (
    FinetuneConfig,
    FinetuneTask,
    PretrainConfig,
    PretrainMethod,
)
from octcadx.runs.methods import METHODS
from octcadx.text import normalise_name

Start = PretrainMethod | Literal["random", "published"]
Proportion = Annotated[float, Field(gt=0, le=1)]
MAX_RUNS = 10_000
_SET_BY_THE_GRID = ("name", "method", "backbone", "task", "seed", "hidden_share", "devices")


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @property
    def key(self) -> str:
        """The name of a job's files. It depends on the field names, so those must not change."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


class Fold(_Frozen):
    """One fold of a cross-validation. If `folds` is None, the study's own splits are used."""

    folds: int | None = None
    fold: int = 0
    seed: int = 0


class PretrainingJob(_Frozen):
    """A pre-training run. It uses no labels, so all the trials of one fold can share it."""

    split: Fold
    config: PretrainConfig


class Trial(_Frozen):
    """One fine-tuning run and its evaluation: one point of the grid, in one fold or repeat."""

    split: Fold
    fraction: float
    parent: PretrainingJob | None
    config: FinetuneConfig

    @property
    def method(self) -> str:
        return self.parent.config.method if self.parent else self.config.start or ""

    @property
    def hidden_share(self) -> float | None:
        return self.parent.config.hidden_share if self.parent else None

    @property
    def replicate(self) -> tuple[int, int]:
        """The fold and seed. Trials that share these have the same labels and test patients."""
        return self.split.fold, self.config.seed


Job = PretrainingJob | Trial


class ExperimentGrid(_Frozen):
    """The contents of a grid file. Every combination of the listed values is run."""

    methods: list[Start] = Field(min_length=1)
    """The first method is the baseline that the others are tested against."""
    backbones: list[str] = []
    tasks: list[FinetuneTask] = Field(default=["patches"], min_length=1)
    fractions: list[Proportion] = Field(default=[1], min_length=1)
    hidden_shares: list[Proportion] = []
    folds: int | None = Field(default=None, ge=2, le=100)
    repeats: int | None = Field(default=None, ge=1, le=100)
    seed: int = Field(default=0, ge=0, lt=2**30)
    pretrain: dict[str, Any] = {}
    finetune: dict[str, Any] = {}

    @field_validator("methods", mode="before")
    @classmethod
    def _accept_the_papers_names(cls, names: object) -> object:
        usual = {"imagenet": "published", "scratch": "random"}
        usual |= {alias: method.name for method in METHODS.values() for alias in method.aliases}
        if not isinstance(names, list):
            return names
        return [usual.get(normalise_name(str(name)), normalise_name(str(name))) for name in names]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.folds is None) == (self.repeats is None):
            raise ValueError(tr("Give exactly one of folds and repeats."))
        for table, options in (("pretrain", self.pretrain), ("finetune", self.finetune)):
            reserved = (*_SET_BY_THE_GRID, "start") if table == "finetune" else _SET_BY_THE_GRID
            if taken := [name for name in options if name in reserved]:
                message = tr_noop("The grid sets {option} itself. Remove it from [{table}].")
                raise ValueError(tr(message, option=taken[0], table=table))
        if self.pretrain.get("start") not in (None, "published", "random"):
            raise ValueError(tr("In [pretrain], start must be 'published' or 'random'."))
        if "volumes" in self.tasks and not self.backbones:
            raise ValueError(tr("The task volumes needs a 3D backbone, such as unet3d_small."))
        axes = self.methods, self.backbones, self.tasks, self.fractions, self.hidden_shares
        if math.prod(len(axis) or 1 for axis in axes) * len(self._replicates) > MAX_RUNS:
            raise ValueError(tr("A grid may have at most {limit:,} runs.", limit=MAX_RUNS))
        return self

    @property
    def trials(self) -> list[Trial]:
        """The trials, by fold or repeat, so that an early stop leaves full tables."""
        backbones: Sequence[str | None] = self.backbones or (None,)
        axes = self._replicates, self.tasks, backbones, self.fractions, self.methods
        trials = []
        for (split, seed), task, backbone, fraction, method in product(*axes):
            shared = {"backbone": backbone, "allow_long": True}
            own = self.finetune | shared | {"task": task, "seed": seed}
            parents: list[PretrainingJob | None] = [None]
            if method in METHODS:
                shares = self.hidden_shares if "hidden_share" in METHODS[method].options else []
                given = self.pretrain | shared | {"method": method, "seed": self.seed}
                configs = (PretrainConfig(**given, hidden_share=one) for one in shares or (None,))
                parents = [PretrainingJob(split=split, config=config) for config in configs]
            config = FinetuneConfig(**own, start="pretrained" if method in METHODS else method)
            trials += [
                Trial(split=split, fraction=fraction, parent=p, config=config) for p in parents
            ]
        return list(dict.fromkeys(trials))

    @property
    def jobs(self) -> list[Job]:
        """The trials, with each pre-training just before the first trial that needs it."""
        return list(dict.fromkeys(job for t in self.trials for job in (t.parent, t) if job))

    @property
    def _replicates(self) -> list[tuple[Fold, int]]:
        if self.folds:
            splits = (Fold(folds=self.folds, fold=n, seed=self.seed) for n in range(self.folds))
            return [(split, self.seed) for split in splits]
        return [(Fold(), self.seed + repeat) for repeat in range(self.repeats or 0)]


def read_grid(file: Path) -> ExperimentGrid:
    try:
        grid = ExperimentGrid.model_validate(tomllib.loads(file.read_text("utf-8-sig")))
        grid.trials  # noqa: B018 (their options are checked as they are made)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{file}: this is not a TOML file in UTF-8: {error}.") from error
    except ValidationError as error:
        raise UserError(f"{file}: {describe_error(error)}") from None
    return grid
