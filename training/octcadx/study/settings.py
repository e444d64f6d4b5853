"""A study's settings: its classes, its patch grid and its voting rule."""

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

UNUSABLE = tr_noop("unusable")
NON_CLASSES = (tr_noop("unsure"), UNUSABLE)
"""Answers that a person can give for a patch, but that are not classes."""


class Settings(BaseModel):
    """The settings with which a study is created.

    `classes` are the labels that a patch can have, and `high_risk` names those that count as
    lesions. Each may be a sequence, or one string with commas. `window` and `stride` define the
    patch grid, unless `ready_cut` makes each single image one patch. `threshold`, `arms` and `wrap`
    define the cross vote. `name_patterns` are regular expressions that find the patient and the
    clock position in a file name. Invalid settings raise a `ValueError`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    classes: tuple[str, ...] = ("MI", "EP", "CY", "HSIL", "CC")
    high_risk: tuple[str, ...] = ("HSIL", "CC")
    ready_cut: bool = Field(default=False, description="Each single image is one patch.")
    window: int = Field(default=600, ge=32, description="A patch's width, in pixels.")
    stride: int = Field(default=100, ge=1, description="Columns from one patch to the next.")
    threshold: float = Field(
        default=0.8, gt=0, le=1, description="The risk at which a patch counts as hot."
    )
    arms: int = Field(default=4, ge=0, le=4, description="The hot arms that a cross needs.")
    wrap: bool = Field(default=False, description="A frame's last patch lies next to its first.")
    name_patterns: tuple[str, ...] = DEVICE_NAMES

    @field_validator("classes", "high_risk", mode="before")
    @classmethod
    def _split_typed_list(cls, names: object) -> object:
        """Split text such as `A, B`. Semicolons and Chinese commas separate names too."""
        return re.split(r"[,;\uff0c\u3001]", names) if isinstance(names, str) else names

    @model_validator(mode="after")
    def _check(self) -> Self:
        normalised = [normalise_name(answer) for answer in self.answers]
        if "" in normalised or len(set(normalised)) < len(normalised):
            message = tr_noop(
                "class names must differ from each other, and cannot be empty, 'unsure' or "
                "'unusable'"
            )
            raise ValueError(tr(message))
        if unknown := [
            name for name in self.high_risk if normalise_name(name) not in normalised[:-2]
        ]:
            raise ValueError(
                tr("the high-risk class '{name}' is not one of the classes", name=unknown[0])
            )
        if not 0 < len(self.risk_indices) < len(self.classes):
            raise ValueError(tr("a study needs at least one high-risk and one low-risk class"))
        if self.stride > self.window:
            message = tr_noop(
                "the stride cannot be larger than the window, or some columns would be left unread"
            )
            raise ValueError(tr(message))
        for pattern in self.name_patterns:
            try:
                groups = re.compile(pattern).groupindex
            except re.error as error:
                message = tr_noop("the name pattern '{pattern}' is invalid: {error}")
                raise ValueError(tr(message, pattern=pattern, error=error)) from error
            if "patient" not in groups:
                message = tr_noop("the name pattern '{pattern}' has no group (?P<patient>...)")
                raise ValueError(tr(message, pattern=pattern))
        return self

    @property
    def answers(self) -> tuple[str, ...]:
        """Everything that a patch can be labelled with: the classes, then `NON_CLASSES`."""
        return self.classes + NON_CLASSES

    @property
    def risk_indices(self) -> list[int]:
        """The positions of the high-risk classes in `classes`."""
        return [index for index, name in enumerate(self.classes) if self.is_high_risk(name)]

    @property
    def high_risk_classes(self) -> list[str]:
        """The high-risk classes, with the order and spelling of `classes`."""
        return list(filter(self.is_high_risk, self.classes))

    def is_high_risk(self, name: str) -> bool:
        return normalise_name(name) in map(normalise_name, self.high_risk)

    def severity(self, label: str | None) -> int:
        """A rank that is higher for a more severe class, and -1 for a label that is not a class."""
        if label not in self.classes:
            return -1
        return self.classes.index(label) + len(self.classes) * self.is_high_risk(label)

    def answer_named(self, text: str) -> str:
        """The answer that `text` names, in the study's spelling. Any other text is refused."""
        for answer in self.answers:
            if normalise_name(answer) == normalise_name(text):
                return answer
        raise UserError(
            tr("the label '{text}' is not one of {names}", text=text, names=", ".join(self.answers))
        )

    def display_name(self, answer: str) -> str:
        """An answer as it is displayed: translated, unless it is or would look like a class."""
        message = tr(answer) if answer in NON_CLASSES else answer
        return answer if message in self.classes else message

    def is_patch(self, frames: int) -> bool:
        """Whether a scan with this many frames is one ready-cut patch."""
        return self.ready_cut and frames == 1

    def window_shape(self, volume: Volume) -> tuple[int, int]:
        """The rows and columns of a volume's windows, without laying out its grid."""
        count, rows, columns = volume.frames.shape
        limit = max(rows, columns) if self.is_patch(count) else self.window
        return min(rows, limit), min(columns, limit)

    def grid(self, volume: Volume, frames: list[int] | None = None) -> PatchGrid:
        """The patch grid of the given frames of a volume, by default of all its frames."""
        if self.is_patch(len(volume.frames)):
            return single_patch_grid(volume.frames[0])
        return strip_grid(volume.frames[frames or ...], self.window, self.stride)

    def cell_of(self, window: PatchWindow) -> tuple[int, int]:
        """A window's (frame, patch) position. It rounds up, as the last patch may be off stride.

        This ignores the window's rows. To match a stored label to a cell, use `PatchGrid.cell`.
        """
        return window.frame, math.ceil(window.left / self.stride)

    @property
    def rule(self) -> VotingRule:
        """The voting rule for a model that has no tuned rule of its own."""
        return VotingRule(threshold=self.threshold, arms=self.arms, wrap=self.wrap)
