"""A cache's entries in the memory of one process."""

import contextlib
from collections import deque

from golato_rx.values.lru import LruCache

_MOST_ENTRIES, _MOST_CHARACTERS = 4_096, 32_000_000


class MemoryStore:
    """Text by key, for `ttl` seconds. When it is full, it drops the entries that were used longest ago."""

    def __init__(self, ttl: float | None) -> None:
        self._ttl = ttl
        self._entries: LruCache[str, tuple[str, float]] = LruCache(_MOST_ENTRIES, _MOST_CHARACTERS)
        self._expiries: deque[tuple[float, str]] = deque(maxlen=_MOST_ENTRIES)

    def __reduce__(self) -> tuple[object, ...]:
        return MemoryStore, (self._ttl,)

    def get(self, key: str, now: float) -> str | None:
        """Give an entry's text, unless it is missing or has expired."""
        if (entry := self._entries.get(key)) is None:
            return None
        if self._ttl is not None and now >= entry[1] + self._ttl:
            self._entries.remove(key)
            return None
        return entry[0]

    def put(self, key: str, text: str, now: float) -> None:
        """Store an entry, and remove those that have expired."""
        with contextlib.suppress(IndexError):  # None is left to expire.
            while self._expiries[0][0] <= now:
                self.get(self._expiries.popleft()[1], now)  # It stays if it was put again since.
        self._entries.put(key, (text, now), len(text))
        if self._ttl is not None:
            self._expiries.append((now + self._ttl, key))
