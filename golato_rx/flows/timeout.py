"""Time limits on one response."""

import math
from dataclasses import dataclass
from typing import Any

from reactivex import Observable

from golato_rx.flows.flow import TRANSPARENT, Flow
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import deferred
from golato_rx.reactive.link import CLOCK_TICK, linked
from golato_rx.state.guard import Guard
from golato_rx.values.checks import check_limits, check_model
from golato_rx.values.errors import TimedOut
from golato_rx.values.events import PART_EVENTS, StepEvent
from golato_rx.values.request import Request


def timeout(
    model: Model, first_token: float | None = None, idle: float | None = None, total: float | None = None
) -> Model:
    """Make a model that fails with `TimedOut` if its response is too slow. Each limit is in seconds.

    `first_token` limits the wait for the first content, `idle` the wait for more, and `total` the whole response.
    Headers and heartbeats are not content. Without `first_token`, `idle` also limits the first wait.
    """
    check_model(model)
    check_limits("timeout", first_token=first_token, idle=idle, total=total)
    limits = _Timeout(model, first_token or idle or math.inf, idle or math.inf, total or math.inf)
    return Flow(limits, (model,), TRANSPARENT, needs_stream=bool(first_token or idle))


@dataclass(frozen=True, slots=True)
class _Timeout:
    model: Model
    first_token: float
    idle: float
    total: float

    def __call__(self, request: Request) -> Observable[StepEvent]:
        return linked(_Timed, self, request)


class _Timed(Guard[StepEvent]):
    """One timed response. Content only notes the time, and the timer works out whether a limit has really passed."""

    __slots__ = ("_last_content", "_now")
    confined = stays_on_loop = True

    def __init__(self, limits: _Timeout, request: Request) -> None:
        super().__init__(deferred(limits.model, request))
        self._limits = limits
        self._last_content: float | None = None

    def begin(self) -> None:
        self._now = self.clock
        self._began = self._now()
        self._check()
        super().begin()

    def on_next(self, event: Any, /) -> None:
        kind, state = type(event), self.state
        if kind is state.delta_type:
            self._last_content = self._now()
            state.deltas.append(event.delta)
            return self.emit(event)
        if kind in PART_EVENTS:
            is_first, self._last_content = self._last_content is None, self._now()
            if is_first and self._limits.idle < self._limits.first_token:
                self._check()
        return super().on_next(event)

    def _check(self) -> None:
        limits = self._limits
        if not self.state.awaits_response:
            return  # It has ended, and only its `on_completed` is still to come.
        if self._last_content is None:
            silence = self._began + limits.first_token, f"no content within {limits.first_token:g} s"
        else:
            silence = self._last_content + limits.idle, f"no more content for {limits.idle:g} s"
        due, why = min(silence, (self._began + limits.total, f"the response took over {limits.total:g} s"))
        if (left := due - self._now()) <= CLOCK_TICK:
            self.interrupt(TimedOut(why))
        elif left < math.inf:
            self.after(left, self._check)
