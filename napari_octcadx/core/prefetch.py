"""Reading scans before they are asked for, so that they appear at once."""

from collections.abc import Callable, Sequence
from functools import partial

from napari_octcadx.core.jobs import Executor, LatestRequest


class Prefetcher[Key, Value]:
    """Loads a short list of items one by one, and keeps only those that are still listed."""

    def __init__(
        self,
        executor: Executor,
        load: Callable[[Key], Value],
        on_loaded: Callable[[Key], object] = lambda key: None,
    ) -> None:
        self.loaded: dict[Key, Value | None] = {}
        """None for an item that could not be loaded."""
        self._request, self._load, self._on_loaded = LatestRequest(executor), load, on_loaded
        self._keys: Sequence[Key] = ()

    def prefetch(self, keys: Sequence[Key]) -> None:
        self._keys = keys
        self.loaded = {key: self.loaded[key] for key in keys if key in self.loaded}
        missing = [key for key in keys if key not in self.loaded]
        if missing and not self._request.busy:
            keep = partial(self._keep, missing[0])
            self._request.request(partial(self._load, missing[0]), keep, lambda _: keep(None))

    def take(self, key: Key) -> Value | None:
        """Remove an item from the list, and return it if it is ready."""
        self._keys = [other for other in self._keys if other != key]
        return self.loaded.pop(key, None)

    def _keep(self, key: Key, value: Value | None) -> None:
        self.loaded[key] = value
        self.prefetch(self._keys)
        self._on_loaded(key)
