"""What a process remembers of the logs that it has read or written."""

import threading
from collections import OrderedDict

from golato_rx.conversation.pages import LogCursor

_REMEMBERED_BYTES = 32_000_000


class Cursors:
    """The last known cursor of recent conversations, which saves reading their history again for each turn."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cursors: OrderedDict[str, LogCursor] = OrderedDict()
        self._size = 0

    def get(self, key: str) -> LogCursor | None:
        return self._cursors.get(key)

    def set(self, key: str, cursor: LogCursor | None) -> None:
        with self._lock:
            self._size -= _size_of(self._cursors.pop(key, None))
            if cursor is not None:
                self._cursors[key] = cursor
                self._size += _size_of(cursor)
            while self._size > _REMEMBERED_BYTES:
                self._size -= _size_of(self._cursors.popitem(last=False)[1])


def _size_of(cursor: LogCursor | None) -> int:
    return 0 if cursor is None else 1000 + cursor.snapshot_size + cursor.size_since
