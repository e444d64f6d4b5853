"""A run's configuration: the source of the form, the command's options and the saved run."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class FinetuneConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    recipe: Literal["default", "quick"] = Field(
        "default", description="'default' trains the network; 'quick' fits its last layer alone."
    )
    name: str = Field("", max_length=100, description="The new model's name; numbered if empty.")
    epochs: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="Passes over the labels; by default, to suit their number.",
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Fixes all that is random.")
    device: Literal["auto", "cpu", "cuda", "mps"] = Field(
        "auto", description="Where to train; 'auto' takes a GPU if there is one."
    )
    weights: Path | None = Field(
        None, description="A folder with the published weights, for a computer with no network."
    )
