"""The supervision of a user's stage, which may be any operator. The loop itself knows nothing of this.

    the step so far ─▶ _Inlet ─▶ the user's stage ─▶ _Outlet ─▶ the next stage, or the loop

Between them, the two links notice what the stage edits, and an event that the run waits for and that never comes out.
"""

import asyncio
import time
from dataclasses import dataclass

from reactivex import Observable
from reactivex.scheduler import VirtualTimeScheduler

from golato_rx.loop.edits import Edits
from golato_rx.loop.stage_context import StageContext
from golato_rx.loop.step import BuiltInOnly
from golato_rx.reactive.link import Link, Linked
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import REPORT_EVENTS, Event, StepRequest, ToolExecStart

MAX_HOLD_SECONDS = 10


@dataclass(slots=True)
class _Ends:
    """How a stage's inlets find the outlet of the current step. There are several if the stage subscribes again."""

    context: StageContext
    outlet: "_Outlet | None" = None


def supervised(given: BuiltInOnly, returned: Observable[Event], context: StageContext) -> Linked[Event]:
    """Put an inlet in what a stage was `given`, which nobody has subscribed to yet, and an outlet on what it gave."""
    ends = _Ends(context)
    given.make, given.args = _Inlet, (Linked(given.make, given.args), ends)
    return Linked(_Outlet, (returned, ends))


class _Inlet(Link[Event, Event]):
    def __init__(self, step: Observable[Event], ends: _Ends) -> None:
        super().__init__(step)
        self._ends = ends

    def begin(self) -> None:
        if self.scheduler is None:
            self.when_subscribed(super().begin)
        else:
            self.after(0, super().begin)  # Behind `publish`, a stock `merge` subscribes only on the next turn.

    def on_next(self, event: Event, /) -> None:
        if (outlet := self._ends.outlet) is not None:
            outlet.expect(event)
        if type(event) is StepRequest:
            self._ends.context.within(self.emit, event)  # The stage may have a `prepare` inside it.
        else:
            self.emit(event)


class _Outlet(Link[Event, Event]):
    stays_on_loop = True

    def __init__(self, step: Observable[Event], ends: _Ends) -> None:
        super().__init__(step)
        self._ends, self._edits = ends, Edits()
        self._awaits_request = False
        self._awaited_calls: dict[str, asyncio.Event] = {}
        self._moved_at = 0.0

    def begin(self) -> None:
        self._ends.outlet = self
        self._ends.context.within(super().begin)

    def expect(self, event: Event) -> None:
        """Note an event that is going into the stage."""
        self._edits.before(event)
        if type(event) is StepRequest:
            self._awaits_request = True
            self._check_later()
        elif type(event) is ToolExecStart:
            self._awaited_calls[event.id] = self._ends.context.hold_call(event.id)
            self._check_later()

    def on_next(self, event: Event, /) -> None:
        try:
            event = self._edits.after(event)
        except OptionsError as error:
            return self.report(error)
        if self._awaits_request or self._awaited_calls:
            self._note_progress(event)
        return self.emit(event)

    def on_error(self, error: Exception) -> None:
        self.end(self._edits.error_after(error))

    def _note_progress(self, event: Event) -> None:
        if type(event) is StepRequest:
            self._awaits_request = False
        elif type(event) is ToolExecStart and event.id in self._awaited_calls:
            self._awaited_calls.pop(event.id).set()
        if not (self._awaits_request or self._awaited_calls):
            self.cancel_timer()
        elif type(event) not in REPORT_EVENTS:
            self._moved_at = time.monotonic()  # A stage that is working through a backlog may take any time.

    def _check_later(self) -> None:
        if not isinstance(self.scheduler, VirtualTimeScheduler):
            self.after(MAX_HOLD_SECONDS, self._check)

    def _check(self) -> None:
        """Refuse a stage that keeps an event that the run waits for, since the run would otherwise hang."""
        context = self._ends.context
        if context.preparing or time.monotonic() - max(self._moved_at, context.prepared_at) < MAX_HOLD_SECONDS:
            return self._check_later()
        kept, waits, where = ("StepRequest", "Nothing is sent", "gx.prepare")
        if not self._awaits_request:
            kept, waits, where = ("ToolExecStart", "No call runs", "a flow such as gx.validate, or in on_tool_call")
        raise OptionsError(
            f"a stage has dropped the {kept}, or held it for {MAX_HOLD_SECONDS} s. {waits} until it has passed every "
            f"stage: pass it on, and do any long wait in {where}"
        )

    def release(self) -> None:
        super().release()
        if self._ends.outlet is self:
            self._ends.outlet = None
