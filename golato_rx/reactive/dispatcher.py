"""The clock, timers and thread hand-overs of one subscription, for those who write a flow or an operator."""

import asyncio
import contextvars
import time
from collections.abc import Callable

from reactivex.abc import DisposableBase, SchedulerBase
from reactivex.disposable import Disposable

from golato_rx.reactive.bridge import from_async
from golato_rx.reactive.link import Args
from golato_rx.reactive.loops import LoopScheduler, scheduler_for
from golato_rx.reactive.on_loop import OnLoop


class Dispatcher:
    """A helper that runs actions on a subscription's event loop, or on its virtual time.

    Make one with the scheduler that came with the subscription, or with none for the running loop. Any thread may then
    call it, and actions run in the context in which it was made. `loop` is `None` on virtual time.
    """

    def __init__(self, scheduler: SchedulerBase | None = None) -> None:
        self.scheduler = scheduler
        self._timers = scheduler_for(scheduler)
        self.loop = self._timers.loop if isinstance(self._timers, LoopScheduler) else None
        self._on_loop = None if self.loop is None else OnLoop(self.loop)
        self._context = contextvars.copy_context()

    def now(self) -> float:
        """Give the time in seconds, on a clock that never runs backwards."""
        return self.date() if self.loop is None else time.monotonic()

    def date(self) -> float:
        """Give the time in seconds since the epoch."""
        return self._timers.to_seconds(self._timers.now) if self.loop is None else time.time()

    def after(self, seconds: float, action: Callable[[], object]) -> DisposableBase:
        """Run `action` after that many seconds, and never before this returns. Dispose the result to cancel it."""

        def run(*_: object) -> None:
            self._context.copy().run(action)

        return self._timers.schedule_relative(max(float(seconds), 0.0), run)

    def call(self, action: Callable[[*Args], object], *args: *Args) -> None:
        """Run `action(*args)` now if this is the loop's thread, and otherwise soon. Calls keep their order."""
        if self._on_loop is None:
            action(*args)
        else:
            self._on_loop.call(action, *args)

    def watch_loop(self, on_end: Callable[[Exception], None]) -> DisposableBase:
        """Call `on_end` with an `Aborted` if the loop ends. Nothing else would tell a subscription that only waits."""
        if self.loop is None:
            return Disposable()
        return from_async(asyncio.Event().wait).subscribe(on_error=on_end, scheduler=self._timers)

    @property
    def is_closed(self) -> bool:
        """Whether the loop has closed, so that no action will ever run."""
        return self.loop is not None and self.loop.is_closed()
