"""The leases that a process is keeping alive."""

import asyncio
import math
import threading
import time

from golato_rx.conversation.stores.database import Renew


class Leases:
    """The leases to renew, and when. All are renewed together, three times in the length of the shortest.

    A lease is renewed while its event loop is running, even if that is blocked. One whose loop has stopped runs out.
    """

    def __init__(self) -> None:
        self.due = math.inf  # The monotonic time of the next renewal.
        self._lock = threading.RLock()  # The garbage collector may end a task, and so call `remove`, at any point.
        self._held: dict[object, tuple[Renew, asyncio.AbstractEventLoop]] = {}

    def add(self, token: object, lease: Renew, first_in: float) -> bool:
        """Hold a lease for the running event loop, and say whether the next renewal is now due sooner."""
        with self._lock:
            self._held[token] = lease, asyncio.get_running_loop()
            was_due, self.due = self.due, min(self.due, time.monotonic() + first_in)
            return self.due < was_due

    def remove(self, token: object) -> None:
        with self._lock:
            self._held.pop(token, None)

    def take_due(self) -> list[Renew]:
        """Give the leases to renew now, if it is time, and set the time of the next renewal."""
        if (now := time.monotonic()) < self.due:
            return []
        with self._lock:
            held = [(lease, loop) for lease, loop in self._held.copy().values() if not loop.is_closed()]
            self.due = now + min([lease.lease / 3 for lease, _ in held], default=math.inf)
        return [lease for lease, loop in held if loop.is_running()]
