"""Checkpoints, from which a run resumes as if it had never stopped. Nothing is pickled."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from octcadx.files import atomic_write
from octcadx.imaging.inputs import InputSpec
from octcadx.learning.recipes.recipe import Augmentations, Recipe
from octcadx.study.weights_origin import WeightsOrigin

Tensors = dict[str, Tensor]
# Stored fingerprints are hashes of text with these labels, whatever the classes are called.
_FINGERPRINT_LABELS: dict[type, str] = {
    Recipe: "Recipe",
    InputSpec: "Input",
    Augmentations: "Views",
}
# Fields that the first release lacked. With these values they are left out, so its runs resume.
_UNUSED = (
    ("zoom", (1, 1)),
    ("variation", None),
    ("pooling_sharpness", 0),
    ("benign_weight", 0),
    ("learns_unusable", False),
    ("final_fit", 0),
    ("folds", 1),
)


def cpu_copies(tensors: Tensors) -> Tensors:
    """Return contiguous copies on the CPU, which safetensors can store."""
    return {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}


class LoopState(TypedDict):
    """The part of a run's state that is not tensors. A checkpoint stores it as JSON."""

    done: int
    epoch_loss: float
    schedule: dict[str, Any]
    capacity: int
    precision: dict[str, Any]
    fell_back: NotRequired[bool]


class CheckpointContents(NamedTuple):
    """Everything that a run needs in order to resume."""

    groups: dict[str, Tensors]
    """The task's weights, the best weights so far, and each parameter's optimiser state."""
    numbers: LoopState

    def copy(self) -> CheckpointContents:
        groups = {name: cpu_copies(group) for name, group in self.groups.items()}
        return CheckpointContents(groups, self.numbers)

    def is_finite(self) -> bool:
        """Return whether no tensor holds a NaN or an infinity, waiting once for each device.

        A gradient that was not finite shows here too, in the weights or the optimiser's moments.
        """
        # A NaN or an infinity reaches the extremes, which are quicker to find than `isfinite`.
        # On a CPU, `min` and `max` are many times slower than `amin` and `amax` on channels-last.
        extremes = defaultdict[torch.device, list[Tensor]](list)
        for group in self.groups.values():
            for tensor in group.values():
                if tensor.is_floating_point() and tensor.numel():
                    extremes[tensor.device] += tensor.amin(), tensor.amax()
        return all(torch.stack(values).isfinite().all() for values in extremes.values())


class CheckpointFile:
    """A run's checkpoint file. A file that was written for other data or settings is ignored."""

    def __init__(
        self,
        file: Path,
        recipe: Recipe,
        origin: WeightsOrigin | None,
        scans: Sequence[tuple[str, int | None]],
    ) -> None:
        """`scans` has each scan's digest, and whether, or in which fold, it is held out."""
        self._file = file
        self._fingerprint = _fingerprint(recipe, origin, scans)
        # The first release left the starting weights out of its fingerprints.
        self._accepted = {self._fingerprint, _fingerprint(recipe, None, scans)}

    def of_stage(self, stage: int) -> CheckpointFile:
        """The checkpoint of one stage of the run. This one is that of stage 0."""
        later = copy(self)
        later._file = self._file.with_name(f"{self._file.name}.{stage}") if stage else self._file
        return later

    def write(self, state: CheckpointContents) -> None:
        """Store the state if it is finite. Otherwise the previous checkpoint stays."""
        if not state.is_finite():
            return
        groups, numbers = state
        flat = {f"{name}/{key}": t for name, group in groups.items() for key, t in group.items()}
        metadata = {"fingerprint": self._fingerprint, "numbers": json.dumps(numbers)}
        atomic_write(self._file, save(cpu_copies(flat), metadata))

    def read(self) -> CheckpointContents | None:
        """Return the stored state, or None if there is no usable one and the run must restart."""
        groups: dict[str, Tensors] = {}
        try:
            with safe_open(self._file, "pt") as stored:
                if stored.metadata()["fingerprint"] not in self._accepted:
                    return None
                for name in stored.offset_keys():
                    group, _, key = name.partition("/")
                    groups.setdefault(group, {})[key] = stored.get_tensor(name).clone()
                state = CheckpointContents(groups, json.loads(stored.metadata()["numbers"]))
        except SafetensorError, OSError:
            return None
        return state if state.is_finite() else None  # the first release stored any state

    def delete(self) -> None:
        """Delete the file, those of later stages, and any partly written copies."""
        for file in self._file.parent.glob(f"{self._file.name}*"):
            file.unlink(missing_ok=True)


def _fingerprint(
    recipe: Recipe, origin: WeightsOrigin | None, scans: Sequence[tuple[str, int | None]]
) -> str:
    weights = f"source={origin.source!r} sha256={origin.sha256!r}" if origin else ""
    return hashlib.sha256(f"{_stable_repr(recipe)}{weights}{scans}".encode()).hexdigest()


def _stable_repr(value: Any) -> str:
    if (label := _FINGERPRINT_LABELS.get(type(value))) is None:
        return repr(value)
    fields = value._asdict() if isinstance(value, InputSpec) else vars(value)
    fields = {name: v for name, v in fields.items() if (name, v) not in _UNUSED}
    return f"{label}({', '.join(f'{name}={_stable_repr(v)}' for name, v in fields.items())})"
