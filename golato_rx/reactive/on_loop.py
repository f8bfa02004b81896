"""Bringing calls back to an event loop's thread, as is needed after a user's `observe_on`."""

import asyncio
import contextvars
import functools
import operator
from collections import deque
from collections.abc import Callable
from threading import get_ident

from golato_rx.reactive.loops import call_soon, running_loop


class OnLoop:
    """Makes calls on one event loop's thread, in their order.

    A call from another thread is queued. It is later given to `run`, in the context in which this object was made.
    """

    def __init__(
        self, loop: asyncio.AbstractEventLoop, run: Callable[[Callable[[], object]], object] = operator.call
    ) -> None:
        self._loop = loop
        self._run = run
        self._thread = get_ident() if running_loop() is loop else None
        self._context = contextvars.copy_context()
        self._queued: deque[Callable[[], object]] = deque()

    def call(self, action: Callable[..., object], *args: object) -> None:
        if get_ident() == self._thread and not self._queued:
            action(*args)
        else:
            self._queued.append(functools.partial(action, *args))
            call_soon(self._loop, self._run_next, self._context)

    def _run_next(self) -> None:
        self._thread = get_ident()
        self._run(self._queued.popleft())
