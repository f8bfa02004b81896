"""The budget behind `rate_limit`: a sliding window and a queue, safe across threads."""

import math
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from golato_rx.reactive.link import CLOCK_TICK

_MINUTE = 60.0


@dataclass(slots=True, eq=False)
class Ticket:
    """One request. `wake` asks its owner, on the owner's own loop, to call `admit` again."""

    tokens: int
    wake: Callable[[], object] | None = None
    in_window: bool = False


class Gate:
    def __init__(self, requests: float | None, tokens: float | None, concurrency: int | None) -> None:
        self._limits = requests, tokens, concurrency
        self.counts_tokens = tokens is not None
        self._max_tokens = tokens or math.inf
        self._max_active = concurrency or math.inf
        # A fraction of a request cannot be sent, so 0.5 a minute is one in two minutes.
        self._max_requests = math.inf if requests is None else max(math.floor(requests), 1)
        self._span = _MINUTE / requests if requests and requests < 1 else _MINUTE
        self._lock = threading.RLock()
        self._waiting: OrderedDict[Ticket, None] = OrderedDict()
        self._window: deque[tuple[float, Ticket]] = deque()
        self._tokens = 0
        self._active: set[Ticket] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process starts with a budget of its own."""
        return Gate, self._limits

    def join(self, ticket: Ticket) -> None:
        with self._lock:
            self._waiting[ticket] = None

    def admit(self, ticket: Ticket, now: float) -> float | None:
        """0 if the request may go now, the seconds until it should ask again, or `None` if it will be woken."""
        with self._lock:
            if next(iter(self._waiting), None) is not ticket or len(self._active) >= self._max_active:
                return None
            window = self._window
            while window and window[0][0] <= now + CLOCK_TICK:
                _, old = window.popleft()
                self._tokens -= old.tokens
                old.in_window = False
            if window and (len(window) >= self._max_requests or self._tokens + ticket.tokens > self._max_tokens):
                return window[0][0] - now
            del self._waiting[ticket]
            self._active.add(ticket)
            ticket.wake = None  # The window must not keep the request alive.
            if self.counts_tokens or self._max_requests < math.inf:
                window.append((now + self._span, ticket))
                self._tokens += ticket.tokens
                ticket.in_window = True
            self._wake_first()
            return 0

    def leave(self, ticket: Ticket, reported_tokens: int | None) -> None:
        with self._lock:
            self._waiting.pop(ticket, None)
            self._active.discard(ticket)
            if ticket.in_window and reported_tokens is not None:
                self._tokens += reported_tokens - ticket.tokens
                ticket.tokens = reported_tokens
            self._wake_first()

    def _wake_first(self) -> None:
        while (first := next(iter(self._waiting), None)) and first.wake and first.wake() is False:
            del self._waiting[first]  # Its loop has closed.
