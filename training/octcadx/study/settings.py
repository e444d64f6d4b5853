"""A study's class scheme, patch grid and vote."""

import math
import re
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from octcadx.diagnosis.rule import VotingRule
from octcadx.errors import UserError
from octcadx.imaging.grid import PatchGrid, PatchWindow, single_patch_grid, strip_grid
from octcadx.language import tr, tr_noop
from octcadx.scans.names import DEVICE_NAMES
from octcadx.scans.volume import Volume
from octcadx.text import normalise_name

NON_CLASSES = (tr_noop("unsure"), tr_noop("unusable"))
"""Answers that a person can give, and never training targets."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    classes: tuple[str, ...] = ("MI", "EP", "CY", "HSIL", "CC")
    high_risk: tuple[str, ...] = ("HSIL", "CC")
    ready_cut: bool = Field(default=False, description="Each single image is one patch.")
    window: int = Field(default=600, ge=32, description="A patch's side, in pixels.")
    stride: int = Field(default=100, ge=1, description="Columns from one patch to the next.")
    threshold: float = Field(
        default=0.8, gt=0, le=1, description="The risk at which a cell is hot."
    )
    arms: int = Field(default=4, ge=0, le=4, description="Hot arms that a cross needs.")
    wrap: bool = Field(default=False, description="A frame's last patch lies next to its first.")
    name_patterns: tuple[str, ...] = DEVICE_NAMES

    @field_validator("classes", "high_risk", mode="before")
    @classmethod
    def _split_typed_list(cls, names: object) -> object:
        """`A, B`, also with semicolons or a Chinese keyboard's commas."""
        return re.split(r"[,;\uff0c\u3001]", names) if isinstance(names, str) else names

    @model_validator(mode="after")
    def _check(self) -> Self:
        folded = [normalise_name(answer) for answer in self.answers]
        if "" in folded or len(set(folded)) < len(folded):
            raise ValueError(
                tr("class names must differ, and not be empty, 'unsure' or 'unusable'")
            )
        if unknown := [name for name in self.high_risk if normalise_name(name) not in folded[:-2]]:
            raise ValueError(
                tr("the high-risk class '{name}' is not one of the classes", name=unknown[0])
            )
        if not 0 < len(self.risk_indices) < len(self.classes):
            raise ValueError(tr("a study needs at least one high-risk and one low-risk class"))
        if self.stride > self.window:
            raise ValueError(tr("a stride above the window would leave columns unread"))
        for pattern in self.name_patterns:
            try:
                groups = re.compile(pattern).groupindex
            except re.error as error:
                raise ValueError(
                    tr(
                        "the name pattern '{pattern}' is invalid: {error}",
                        pattern=pattern,
                        error=error,
                    )
                ) from error
            if "patient" not in groups:
                raise ValueError(
                    tr(
                        "the name pattern '{pattern}' has no group (?P<patient>...)",
                        pattern=pattern,
                    )
                )
        return self

    @property
    def answers(self) -> tuple[str, ...]:
        return self.classes + NON_CLASSES

    @property
    def risk_indices(self) -> list[int]:
        return [index for index, name in enumerate(self.classes) if self.is_high_risk(name)]

    @property
    def high_risk_classes(self) -> list[str]:
        """As `classes` spells them."""
        return list(filter(self.is_high_risk, self.classes))

    def is_high_risk(self, name: str) -> bool:
        return normalise_name(name) in map(normalise_name, self.high_risk)

    def gravity(self, label: str | None) -> int:
        """Higher for a worse class, and -1 for no class: for giving each side its share of each."""
        if label not in self.classes:
            return -1
        return self.classes.index(label) + len(self.classes) * self.is_high_risk(label)

    def answer_named(self, text: str) -> str:
        """The class or other answer, in the study's own spelling."""
        for answer in self.answers:
            if normalise_name(answer) == normalise_name(text):
                return answer
        raise UserError(
            tr("the label '{text}' is not one of {names}", text=text, names=", ".join(self.answers))
        )

    def wording(self, answer: str) -> str:
        """As it is shown. A class keeps its name, and no other answer may look like one."""
        words = tr(answer) if answer in NON_CLASSES else answer
        return answer if words in self.classes else words

    def is_patch(self, frames: int) -> bool:
        return self.ready_cut and frames == 1

    def grid(self, volume: Volume, frames: list[int] | None = None) -> PatchGrid:
        """Of all the frames, or of these."""
        if self.is_patch(len(volume.frames)):
            return single_patch_grid(volume.frames[0])
        return strip_grid(volume.frames[frames or ...], self.window, self.stride)

    def cell_of(self, window: PatchWindow) -> tuple[int, int]:
        """A window's (frame, patch), without reading its scan. The last may be off the stride."""
        return window.frame, math.ceil(window.left / self.stride)

    @property
    def rule(self) -> VotingRule:
        """For a model that has none of its own."""
        return VotingRule(threshold=self.threshold, arms=self.arms, wrap=self.wrap)
