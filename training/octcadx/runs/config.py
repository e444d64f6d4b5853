"""A run's configuration: the source of the form, the command's options and the saved run."""

from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_validator, model_validator
from pydantic.fields import FieldInfo

from octcadx.imaging.inputs import InputKind
from octcadx.language import tr, tr_noop

PretrainMethod = Literal[
    "ctl",
    "outpainting",
    "simclr",
    "simsiam",
    "context-restoration",
    "inpainting",
    "autoencoder",
    "rotation",
]
FinetuneTask = Literal["patches", "volumes", "segmentation"]
METHODS: tuple[PretrainMethod, ...] = get_args(PretrainMethod)
NOT_RUNS = ("published", "random")
"""What a network can start from, besides a run."""

_MEANINGFUL_FOR: dict[str, tuple[PretrainMethod, ...]] = {
    "mask": ("outpainting", "inpainting"),
    "hidden_share": ("outpainting", "inpainting"),
    "temperature": ("ctl", "simclr"),
}
_METHODS_IN_3D = ("outpainting", "inpainting", "autoencoder")
# The form shows the options and their choices by these names, so they need translations.
_SHOWN = (
    tr_noop("name"), tr_noop("backbone"), tr_noop("dimensions"), tr_noop("input_kind"),
    tr_noop("size"), tr_noop("epochs"), tr_noop("batch"), tr_noop("learning_rate"),
    tr_noop("seed"), tr_noop("device"),
    tr_noop("devices"), tr_noop("precision"), tr_noop("memory"), tr_noop("weights"),
    tr_noop("allow_long"), tr_noop("mask"), tr_noop("hidden_share"), tr_noop("temperature"),
    tr_noop("default"), tr_noop("quick"), tr_noop("paper"), tr_noop("auto"), tr_noop("full"),
    tr_noop("mixed"), tr_noop("grey"), tr_noop("random"), tr_noop("central"),
)  # fmt: skip


def _option(description: str, default: object = None, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class _Config(BaseModel):
    """An option that is None takes the recipe's value."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, allow_inf_nan=False
    )

    name: str = _option(
        tr_noop("The run's and its model's name; numbered if empty."), "", max_length=100
    )
    start: str | None = _option(
        tr_noop("An earlier run's name, or 'published' or 'random' weights.")
    )
    backbone: str | None = _option(
        tr_noop(
            "resnet18, resnet50, resnet101, vgg19_bn, efficientnet_b7, vit_small_patch16_224, or "
            "another of timm's; in 3D, unet3d or unet3d_small."
        )
    )
    dimensions: int | None = _option(tr_noop("2 for frames, 3 for volumes."), ge=2, le=3)
    input_kind: InputKind | None = _option(tr_noop("What the network is shown."))
    size: int | None = _option(
        tr_noop("A patch's side in the network's input, in pixels."), ge=64, le=1024, multiple_of=32
    )
    epochs: int | None = _option(tr_noop("Passes over the data."), ge=1, le=1_000_000)
    batch: int | None = _option(tr_noop("Patches in a step, over all devices."), ge=2, le=65_536)
    learning_rate: float | None = _option(
        tr_noop("The encoder's highest rate; the other layers' follows it."), gt=0
    )
    seed: int = _option(tr_noop("Fixes all that is random."), 0, ge=0, lt=2**31)
    device: Literal["auto", "cpu", "cuda", "mps"] = _option(
        tr_noop("Where to train; 'auto' takes a GPU if there is one."), "auto"
    )
    devices: int = _option(
        tr_noop("How many GPUs, or CPU processes, share each batch."), 1, ge=1, le=64
    )
    precision: Literal["auto", "full", "mixed"] = _option(
        tr_noop("'auto' mixes in 16-bit numbers where the hardware is faster with them."), "auto"
    )
    memory: float | None = _option(
        tr_noop("The GB that a batch may take; by default, what is free."), gt=0
    )
    weights: Path | None = _option(
        tr_noop("A folder with the published weights, for a computer with no network.")
    )
    allow_long: bool = _option(
        tr_noop("Go ahead even if the run would take more than a day."), False
    )

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if name in NOT_RUNS:
            raise ValueError(
                tr("'{name}' stands for starting weights, so it cannot name a run", name=name)
            )
        return name

    @classmethod
    def fields_in_order(cls) -> dict[str, FieldInfo]:
        """The kind of run's own settings first."""
        return {name: cls.model_fields[name] for name in (*cls.__annotations__, *cls.model_fields)}

    @property
    def parent(self) -> str | None:
        """The run that this one starts from."""
        return None if self.start in NOT_RUNS else self.start or None


class FinetuneConfig(_Config):
    recipe: Literal["default", "quick", "paper"] = _option(
        tr_noop(
            "'default' trains the network; 'quick' fits its last layer alone; "
            "'paper' is as published."
        ),
        "default",
    )
    task: FinetuneTask | None = _option(
        tr_noop(
            "Learn from patch labels, volumes' pathology or masks. By default patches; "
            "volumes in 3D."
        )
    )

    @property
    def title(self) -> str:
        return self.recipe if self.task in (None, "patches") else self.task or ""


class PretrainConfig(_Config):
    method: PretrainMethod = _option(tr_noop("The task that needs no labels."), ...)
    recipe: Literal["default", "paper"] = _option(
        tr_noop("'default' has the settings that measured best; 'paper' is as published."),
        "default",
    )
    mask: Literal["random", "central"] | None = _option(tr_noop("Up to ten boxes, or one."))
    hidden_share: float | None = _option(
        tr_noop("The share of a crop that a mask hides."), gt=0, le=0.9
    )
    temperature: float | None = _option(tr_noop("The contrastive loss's temperature."), gt=0)

    @model_validator(mode="after")
    def _fits_the_method(self) -> Self:
        for option, methods in _MEANINGFUL_FOR.items():
            if getattr(self, option) is not None and self.method not in methods:
                names = tr(" and ").join(methods)
                raise ValueError(
                    tr("{option} is a setting of {methods} only", option=tr(option), methods=names)
                )
        if self.dimensions == 3 and not self.works_in_3d:
            raise ValueError(tr("only {names} work in 3D", names=", ".join(_METHODS_IN_3D)))
        return self

    @property
    def works_in_3d(self) -> bool:
        return self.method in _METHODS_IN_3D

    @property
    def title(self) -> str:
        return self.method


RunConfig = FinetuneConfig | PretrainConfig
RUN_CONFIG: TypeAdapter[RunConfig] = TypeAdapter(RunConfig)
