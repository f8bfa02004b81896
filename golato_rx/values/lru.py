"""A bounded mapping that drops the entries that were used longest ago."""

import math
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

from golato_rx.values.forks import watch_forks

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class LruCache(Generic[K, V]):
    """Holds at most `max_entries` values, whose sizes add up to at most `max_size`.

    Any thread may use it. A pickled copy is empty.
    """

    def __init__(self, max_entries: float = math.inf, max_size: float = math.inf) -> None:
        self._max_entries, self._max_size = max_entries, max_size
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._size = 0
        self._lock = threading.RLock()
        watch_forks(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return LruCache, (self._max_entries, self._max_size)

    def get(self, key: K) -> V | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: K, value: V, size: int = 0) -> None:
        """Set the value of `key`. One that is larger than the whole cache is not kept, and pushes nothing else out."""
        with self._lock:
            self.remove(key)
            if size > self._max_size:
                return
            self._entries[key] = value, size
            self._size += size
            while len(self._entries) > self._max_entries or self._size > self._max_size:
                self.remove(next(iter(self._entries)))

    def remove(self, key: K) -> None:
        with self._lock:
            if key in self._entries:
                self._size -= self._entries.pop(key)[1]
