"""The weights that a model, or its first ancestor, started from."""

from pydantic import BaseModel, ConfigDict, Field

from octcadx.language import tr


class WeightsOrigin(BaseModel):
    """It holds no file name, since a card may leave its study."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str | None = Field(max_length=200)
    """'ImageNet', or other published weights' name. None for a file not known to be published."""
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    """Of the file."""

    @property
    def label(self) -> str:
        return f"{self.source or tr('custom')} ({self.sha256[:8]})"
