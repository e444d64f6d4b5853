"""The messages that pass between a worker process and its client, one JSON line each.

The client sends a `WorkerRequest`. The worker replies with any number of `ProgressUpdate`s, and
then with one `WorkerResult` or `WorkerFailure`.
"""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Self

from octcadx.errors import UserError, describe_error, is_out_of_memory
from octcadx.progress import ProgressUpdate

type ServiceName = Literal["score", "features", "suggest", "demo"]


class WorkerRequest(NamedTuple):
    """A call of one method of the worker's service. The arguments are JSON values."""

    method: str
    arguments: list[Any]


class WorkerResult(NamedTuple):
    """What the method returned, as a JSON value."""

    value: Any


class WorkerFailure(NamedTuple):
    """What the method raised. A `UserError` keeps its class, and any other error becomes one."""

    message: str
    error_class: str = ""
    error_args: list[str] | None = None
    needs_restart: bool = False
    """The worker must be ended, since nothing else frees all of its memory, on a GPU too."""

    @classmethod
    def from_error(cls, error: Exception) -> Self:
        return cls(
            describe_error(error),
            type(error).__name__,
            list(map(str, error.args)) if isinstance(error, UserError) else None,
            is_out_of_memory(error) or is_out_of_memory(error.__cause__ or error),
        )

    def to_error(self) -> UserError:
        for kind in _subclasses(UserError):
            if kind.__name__ == self.error_class and self.error_args is not None:
                return kind.__new__(kind, *self.error_args)  # its `__init__` may take other ones
        return UserError(self.message)


type WorkerReply = ProgressUpdate | WorkerResult | WorkerFailure
_REPLIES = {kind.__name__: kind for kind in (ProgressUpdate, WorkerResult, WorkerFailure)}


def encode(message: WorkerRequest | WorkerReply) -> str:
    return json.dumps([type(message).__name__, *message]) + "\n"


def decode_request(line: str) -> WorkerRequest:
    return WorkerRequest(*json.loads(line)[1:])


def decode_reply(line: bytes) -> WorkerReply:
    """Raises `ValueError` for an empty or partial line, which means that the worker has died."""
    kind, *fields = json.loads(line)
    return _REPLIES[kind](*fields)


def _subclasses(base: type[UserError]) -> Iterator[type[UserError]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)
