"""The pretrained weights that a model, or its first ancestor, started from."""

from pydantic import BaseModel, ConfigDict, Field

from octcadx.language import tr


class WeightsOrigin(BaseModel):
    """Identifies a weights file. It holds no file name, because a card may leave its study."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str | None = Field(max_length=200)
    """The name of known pretrained weights, such as 'ImageNet'. None for any other file."""
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    """SHA-256 of the weights file."""

    @property
    def label(self) -> str:
        return f"{self.source or tr('custom')} ({self.sha256[:8]})"
