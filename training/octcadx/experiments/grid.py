"""A comparison's grid, from its TOML file, and the runs that it calls for."""

import hashlib
import math
import tomllib
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from octcadx.errors import UserError, describe_error
from octcadx.runs.config import (
    METHODS,
    FinetuneConfig,
    FinetuneTask,
    PretrainConfig,
    PretrainMethod,
)
from octcadx.text import normalise_name

Start = PretrainMethod | Literal["random", "published"]
Proportion = Annotated[float, Field(gt=0, le=1)]
MOST_RUNS = 10_000
_MASKING = ("outpainting", "inpainting")
_OURS = ("name", "method", "backbone", "task", "seed", "hidden_share", "devices")


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @property
    def key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


class Fold(_Frozen):
    """With no folds, it is the study's own."""

    folds: int | None = None
    fold: int = 0
    seed: int = 0


class PretrainingJob(_Frozen):
    """It sees no labels, so all the cells of one split can share it."""

    split: Fold
    config: PretrainConfig


class Trial(_Frozen):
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
    def turn(self) -> tuple[int, int]:
        """Cells of one turn have the same labels and the same patients to test on."""
        return self.split.fold, self.config.seed


class ExperimentGrid(_Frozen):
    methods: list[Start] = Field(min_length=1)
    """The first is the one that the others are tested against."""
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
    def _as_the_papers_write_them(cls, names: object) -> object:
        usual = {"imagenet": "published", "scratch": "random", "cr": "context-restoration"}
        usual |= {"out-painting": "outpainting", "in-painting": "inpainting"}
        if not isinstance(names, list):
            return names
        return [usual.get(normalise_name(str(name)), normalise_name(str(name))) for name in names]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.folds is None) == (self.repeats is None):
            raise ValueError("give either folds or repeats")
        for table, options in (("pretrain", self.pretrain), ("finetune", self.finetune)):
            ours = (*_OURS, "start") if table == "finetune" else _OURS
            if taken := [name for name in options if name in ours]:
                raise ValueError(f"the grid sets {taken[0]} itself: take it out of [{table}]")
        if self.pretrain.get("start") not in (None, "published", "random"):
            raise ValueError("pre-training starts from 'published' or 'random' weights")
        if "volumes" in self.tasks and not self.backbones:
            raise ValueError("volumes need a 3D backbone, such as unet3d_small")
        axes = self.methods, self.backbones, self.tasks, self.fractions, self.hidden_shares
        if math.prod(len(axis) or 1 for axis in axes) * len(self._turns) > MOST_RUNS:
            raise ValueError(f"a grid may have at most {MOST_RUNS:,} runs")
        return self

    @property
    def cells(self) -> list[Trial]:
        """Turn by turn, so that one that is stopped early has whole tables."""
        backbones: Sequence[str | None] = self.backbones or (None,)
        axes = self._turns, self.tasks, backbones, self.fractions, self.methods
        cells = []
        for (split, seed), task, backbone, fraction, method in product(*axes):
            shared = {"backbone": backbone, "allow_long": True}
            own = self.finetune | shared | {"task": task, "seed": seed}
            parents: list[PretrainingJob | None] = [None]
            if method in METHODS:
                shares = self.hidden_shares if method in _MASKING else []
                given = self.pretrain | shared | {"method": method, "seed": self.seed}
                configs = (PretrainConfig(**given, hidden_share=one) for one in shares or (None,))
                parents = [PretrainingJob(split=split, config=config) for config in configs]
            config = FinetuneConfig(**own, start="pretrained" if method in METHODS else method)
            cells += [
                Trial(split=split, fraction=fraction, parent=p, config=config) for p in parents
            ]
        return list(dict.fromkeys(cells))

    @property
    def _turns(self) -> list[tuple[Fold, int]]:
        if self.folds:
            splits = (Fold(folds=self.folds, fold=n, seed=self.seed) for n in range(self.folds))
            return [(split, self.seed) for split in splits]
        return [(Fold(), self.seed + repeat) for repeat in range(self.repeats or 0)]


def read_grid(file: Path) -> ExperimentGrid:
    try:
        grid = ExperimentGrid.model_validate(tomllib.loads(file.read_text("utf-8-sig")))
        grid.cells  # noqa: B018 (their options are checked as they are made)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{file}: not a TOML file in UTF-8: {error}.") from error
    except ValidationError as error:
        raise UserError(f"{file}: {describe_error(error)}.") from error
    return grid
