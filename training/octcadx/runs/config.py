"""A run's configuration. The window's form, the command's options and the stored run all use it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_validator, model_validator
from pydantic.fields import FieldInfo

from octcadx.imaging.inputs import InputKind
from octcadx.language import tr, tr_noop
from octcadx.runs.methods import METHODS, MethodOption

if TYPE_CHECKING:
    PretrainMethod = str
else:  # pydantic, the form and the command line all read their choices from the Literal
    PretrainMethod = Literal[*METHODS]
FinetuneTask = Literal["patches", "volumes", "segmentation"]
_STARTING_WEIGHTS = ("published", "random")
"""The values of `start` that do not name an earlier run."""

# The form shows the options and their choices by these names, so they need translations.
_FORM_LABELS = (
    tr_noop("name"), tr_noop("backbone"), tr_noop("dimensions"), tr_noop("input_kind"),
    tr_noop("size"), tr_noop("epochs"), tr_noop("batch"), tr_noop("learning_rate"),
    tr_noop("seed"), tr_noop("device"),
    tr_noop("devices"), tr_noop("precision"), tr_noop("memory"), tr_noop("weights"),
    tr_noop("allow_long"), tr_noop("mask"), tr_noop("hidden_share"), tr_noop("temperature"),
    tr_noop("default"), tr_noop("quick"), tr_noop("paper"), tr_noop("auto"), tr_noop("full"),
    tr_noop("mixed"), tr_noop("grey"), tr_noop("random"), tr_noop("central"), tr_noop("accurate"),
)  # fmt: skip


def _option(description: str, default: object = None, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class _Config(BaseModel):
    """The options that all runs share. An option that is None takes the recipe's value."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, allow_inf_nan=False
    )

    name: str = _option(
        tr_noop("The name of the run and of its model. If it is empty, the run is numbered."),
        "",
        max_length=100,
    )
    start: str | None = _option(
        tr_noop(
            "The weights to start from: the name of an earlier run, 'published' for "
            "pretrained (ImageNet) weights, or 'random'."
        )
    )
    backbone: str | None = _option(
        tr_noop(
            "The network: resnet18, resnet50, resnet101, vgg19_bn, efficientnet_b7, "
            "vit_small_patch16_224, or another timm model. In 3D, use unet3d or unet3d_small."
        )
    )
    dimensions: int | None = _option(
        tr_noop("2 to train on single frames, or 3 to train on volumes."), ge=2, le=3
    )
    input_kind: InputKind | None = _option(
        tr_noop("The network's input: the grey image, its LBP texture map, or both.")
    )
    size: int | None = _option(
        tr_noop("The side length, in pixels, that each patch is resized to for the network."),
        ge=64,
        le=1024,
        multiple_of=32,
    )
    epochs: int | None = _option(
        tr_noop("The number of passes over the training data."), ge=1, le=1_000_000
    )
    batch: int | None = _option(
        tr_noop("The number of patches in each training step, summed over all devices."),
        ge=2,
        le=65_536,
    )
    learning_rate: float | None = _option(
        tr_noop(
            "The encoder's peak learning rate. The rate of the other layers is scaled with it."
        ),
        gt=0,
    )
    seed: int = _option(
        tr_noop("The random seed, which makes a run repeatable."), 0, ge=0, lt=2**31
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = _option(
        tr_noop("The device to train on. 'auto' uses a GPU if there is one."), "auto"
    )
    devices: int = _option(
        tr_noop("The number of GPUs, or CPU processes, that share each batch."), 1, ge=1, le=64
    )
    precision: Literal["auto", "full", "mixed"] = _option(
        tr_noop(
            "Full (32-bit) or mixed (16-bit) precision. 'auto' uses mixed precision where the "
            "hardware is faster with it."
        ),
        "auto",
    )
    memory: float | None = _option(
        tr_noop("The most memory that a batch may use, in GB. The default is the free memory."),
        gt=0,
    )
    weights: Path | None = _option(
        tr_noop("A folder that holds the pretrained weights, for a computer that is offline.")
    )
    allow_long: bool = _option(
        tr_noop("Start the run even if it would take more than a day."), False
    )

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name in _STARTING_WEIGHTS:
            raise ValueError(
                tr(
                    "'{name}' is reserved for starting weights, so choose another name for the run",
                    name=name,
                )
            )
        return name

    @classmethod
    def fields_in_order(cls) -> dict[str, FieldInfo]:
        """Return the fields, with those of this kind of run before the shared ones."""
        return {name: cls.model_fields[name] for name in (*cls.__annotations__, *cls.model_fields)}

    @property
    def parent(self) -> str | None:
        """The name of the earlier run that this run starts from, if there is one."""
        return None if self.start in _STARTING_WEIGHTS else self.start or None


class FinetuneConfig(_Config):
    """The options of a fine-tuning run, which learns from labels, pathology or masks.

    The fields are the keyword arguments of `finetune`, and the options of `octcadx finetune`. A
    field that is left as None takes the recipe's value. An unknown field or an invalid value raises
    pydantic's `ValidationError`.
    """

    recipe: Literal["default", "accurate", "quick", "paper"] = _option(
        tr_noop(
            "'default' trains a small network, 'accurate' trains several larger ones that vote, "
            "'quick' trains only the last layer, and 'paper' uses the settings of the papers."
        ),
        "default",
    )
    task: FinetuneTask | None = _option(
        tr_noop(
            "What to learn from: patch labels (patches), pathology (volumes) or masks "
            "(segmentation). The default is patches in 2D, and volumes in 3D."
        )
    )

    @property
    def title(self) -> str:
        """The word that a run with no name is named after."""
        return self.recipe if self.task in (None, "patches") else self.task or ""


class PretrainConfig(_Config):
    """The options of a self-supervised pre-training run, which needs no labels.

    The fields are the keyword arguments of `pretrain`, and the options of `octcadx pretrain`. Only
    `method` is required, and a field that is left as None takes the recipe's value. `mask`,
    `hidden_share` and `temperature` apply to some methods only. An unknown field or an invalid
    value raises pydantic's `ValidationError`.
    """

    method: PretrainMethod = _option(
        tr_noop("The self-supervised method, which needs no labels."), ...
    )
    recipe: Literal["default", "paper"] = _option(
        tr_noop(
            "'default' uses the settings that did best in measurements, and 'paper' uses the "
            "settings of the papers."
        ),
        "default",
    )
    mask: Literal["random", "central"] | None = _option(
        tr_noop("The shape of the mask: up to ten boxes (random), or one box (central).")
    )
    hidden_share: float | None = _option(
        tr_noop("The fraction of each crop that the mask hides."), gt=0, le=0.9
    )
    temperature: float | None = _option(tr_noop("The temperature of the contrastive loss."), gt=0)

    @model_validator(mode="after")
    def _check_method_options(self) -> Self:
        method = METHODS[self.method]
        for option in get_args(MethodOption):
            if getattr(self, option) is not None and option not in method.options:
                names = tr(" and ").join(m.name for m in METHODS.values() if option in m.options)
                raise ValueError(
                    tr(
                        "the option {option} applies only to {methods}",
                        option=tr(option),
                        methods=names,
                    )
                )
        if self.dimensions == 3 and not method.works_in_3d:
            names = ", ".join(m.name for m in METHODS.values() if m.works_in_3d)
            raise ValueError(tr("only these methods work in 3D: {names}", names=names))
        return self

    @property
    def title(self) -> str:
        """The word that a run with no name is named after."""
        return self.method


RunConfig = FinetuneConfig | PretrainConfig
RUN_CONFIG: TypeAdapter[RunConfig] = TypeAdapter(RunConfig)
