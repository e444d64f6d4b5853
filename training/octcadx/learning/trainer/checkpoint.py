"""A run's state on disk, from which it goes on as if unbroken. Nothing is pickled."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from octcadx.files import atomic_write

Tensors = dict[str, Tensor]


def on_cpu(tensors: Tensors) -> Tensors:
    """Copies that safetensors can store."""
    return {name: one.detach().to("cpu", copy=True).contiguous() for name, one in tensors.items()}


class TrainingState(NamedTuple):
    """All that a run needs to go on."""

    groups: dict[str, Tensors]
    numbers: dict[str, Any]

    def copied(self) -> TrainingState:
        return TrainingState(
            {name: on_cpu(some) for name, some in self.groups.items()}, self.numbers
        )

    def is_finite(self) -> bool:
        """A gradient that was not finite shows here, in the weights or the optimiser's moments."""
        # A NaN or an infinity reaches the extremes, which are quicker to find than `isfinite`.
        tensors = (one for some in self.groups.values() for one in some.values() if one.numel())
        return all(math.isfinite(one.min()) and math.isfinite(one.max()) for one in tensors)


class Checkpoint:
    def __init__(self, file: Path, fingerprint: str) -> None:
        """A checkpoint with another fingerprint is of other data or settings, and is not read."""
        self._file, self._fingerprint = file, fingerprint

    def write(self, state: TrainingState) -> None:
        """A state that is not finite is not written, so the last sound one stays."""
        if not state.is_finite():
            return
        groups, numbers = state
        flat = {f"{group}/{k}": v for group, some in groups.items() for k, v in some.items()}
        metadata = {"fingerprint": self._fingerprint, "numbers": json.dumps(numbers)}
        atomic_write(self._file, save(on_cpu(flat), metadata))

    def read(self) -> TrainingState | None:
        """None if there is none to use. The run then starts over, to the same end."""
        groups: dict[str, Tensors] = {}
        try:
            with safe_open(self._file, "pt") as stored:
                if stored.metadata()["fingerprint"] != self._fingerprint:
                    return None
                for name in stored.offset_keys():
                    group, _, key = name.partition("/")
                    groups.setdefault(group, {})[key] = stored.get_tensor(name).clone()
                state = TrainingState(groups, json.loads(stored.metadata()["numbers"]))
        except SafetensorError, OSError:
            return None
        return state if state.is_finite() else None  # earlier releases stored any state

    def delete(self) -> None:
        for file in self._file.parent.glob(f"{self._file.name}*"):  # and drafts that a kill left
            file.unlink(missing_ok=True)
