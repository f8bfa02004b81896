"""The stage that acts before a step is sent."""

from __future__ import annotations

import inspect
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from reactivex import Observable

from golato_rx.loop import stage_context
from golato_rx.loop.step import Stage, staged
from golato_rx.loop.unedited import unedited
from golato_rx.reactive.bridge import from_call
from golato_rx.reactive.link import Link, either, link_to, linked
from golato_rx.values.checks import check_callable, require
from golato_rx.values.errors import OptionsError
from golato_rx.values.events import Compacted, Event, Feedback, Nested, RunStart, Spent, StepRequest, Stopped
from golato_rx.values.messages import Message
from golato_rx.values.request import Request
from golato_rx.values.usage import NO_USAGE, total

Change: TypeAlias = Request | Stopped | Feedback | Compacted | Spent | Nested
Changes: TypeAlias = Change | Sequence[Change] | None


def prepare(
    function: Callable[[StepRequest], Changes | Awaitable[Changes] | Observable[Change]], *, last: bool = False
) -> Stage:
    """Make a stage that calls `function`, sync or async, before each step. Nothing is sent until it has returned.

    The function gives `None`, or one of these changes, or a list or an observable of them: a `Request` to send for this
    step, `Stopped` to end the run, `Feedback` to add to the history, `Compacted` to replace the history, or `Spent` to
    count tokens.

    With `last`, it is called after every other stage, wherever this one stands, so it sees what the model would get.
    The messages that its `Compacted` keeps then go back into the history as they were before those stages' edits.
    """
    check_callable("the argument of prepare", function)

    def ask_last(step: Observable[Event]) -> Observable[Event]:
        if (context := stage_context.current.get()) is None or context.asked_last is None:
            raise OptionsError("a stage that acts after all others, as compact does, must be given directly in stages=")
        context.asked_last.append(function)
        return step

    return ask_last if last else lambda step: staged(step, _Prepare, function)


def prepare_last(
    step: Observable[Event], function: Callable[[StepRequest], object], history: Callable[[], Sequence[Message]]
) -> Observable[Event]:
    """The stage that the loop puts after all others for `prepare(function, last=True)`."""
    return linked(_Prepare, step, function, history)


class _Prepare(Link[Event, Event]):
    """Holds the `StepRequest`, and any event behind it, while the function is being asked."""

    stays_on_loop = True

    _asking: Link[object, object] | None = None
    _context: stage_context.StageContext | None = None
    _changes: list[object]
    _behind: list[Event]
    _has_source_ended = False
    _is_after_a_run = False  # Piped after a run, it cannot hold the request, which is sent as the event passes.

    def __init__(
        self,
        step: Observable[Event],
        function: Callable[[StepRequest], object],
        history: Callable[[], Sequence[Message]] | None = None,
    ) -> None:
        super().__init__(step)
        self._function, self._history = function, history

    def on_next(self, event: Event, /) -> None:
        if self._asking is not None:
            self._behind.append(event)
        elif type(event) is StepRequest:
            self.run_safely(self._ask, event)
        else:
            self._is_after_a_run |= type(event) is RunStart
            self.emit(event)

    def on_completed(self) -> None:
        self._has_source_ended = True
        if self._asking is None:
            self.complete()

    def _ask(self, step: StepRequest) -> None:
        answer = self._function(step)
        if answer is None:
            return self.emit(step)
        if self._is_after_a_run and not isinstance(answer, Stopped):
            if inspect.iscoroutine(answer):
                answer.close()
            raise OptionsError("a stage that is piped after a run can only stop it, at once: give it in stages=")
        self._step, self._changes, self._behind = step, [], []
        self._context = stage_context.current.get()
        if self._context is not None:
            self._context.preparing += 1
        changes = answer if isinstance(answer, Observable) else from_call(lambda: answer, _listed, self._take)
        asking = self._asking = link_to(changes, stays_on_loop=True)
        on_end = either(self.report, lambda: self.run_safely(self._apply))
        return asking.attach(lambda change: self.run_safely(self._take, change), on_end, self.scheduler)

    def _take(self, change: object, /) -> None:
        wanted = "None, a Request, Stopped, Feedback, Compacted, Spent or a list of those"
        require(isinstance(change, Change), "what the function of prepare returns", wanted, change)
        if not isinstance(change, Nested):
            self._changes.append(change)
        if isinstance(change, Spent | Nested):
            self.emit(change)  # At once, so that it counts even if the run is cancelled now.

    def _apply(self) -> None:
        self._stop_asking()
        for event in _events(self._step, self._changes):
            self.emit(self._for_the_history(event) if isinstance(event, Compacted) else event)
            if isinstance(event, Stopped):
                return self.complete()
        for event in self._behind:
            self.on_next(event)
        return self.on_completed() if self._has_source_ended else None

    def _for_the_history(self, event: Compacted) -> Compacted:
        """Keep the other stages' edits, which are for one request, out of a history that the last stage compacts."""
        if self._history is None or event.replaces is None or tuple(event.replaces) == (history := self._history()):
            return event
        return Compacted(unedited(event.messages, event.replaces, history), replaces=history)

    def _stop_asking(self) -> None:
        asking, context, self._asking, self._context = self._asking, self._context, None, None
        if asking is not None:
            asking.dispose()
        if context is not None:
            context.preparing, context.prepared_at = context.preparing - 1, time.monotonic()

    def release(self) -> None:
        super().release()
        self._stop_asking()


def _listed(answer: object) -> Sequence[object]:
    return [each for each in (answer if isinstance(answer, list | tuple) else [answer]) if each is not None]


def _events(step: StepRequest, changes: list[object]) -> list[Event]:
    """Turn one answer into events. Whatever its order, the history is replaced first, and feedback joins it last."""
    events: list[Event] = []
    request, messages = step.request, step.request.messages
    for compacted in [each for each in changes if isinstance(each, Compacted)]:
        events.append(Compacted(compacted.messages, replaces=messages))
        messages = compacted.messages
    for request in [each for each in changes if isinstance(each, Request)]:
        messages = messages if request.messages == step.request.messages else request.messages
    if feedback := [each for each in changes if isinstance(each, Feedback)]:
        events += feedback
        messages = (*messages, *[each.message for each in feedback])
    if stopped := next((each for each in changes if isinstance(each, Stopped)), None):
        return [*events, stopped]
    spent = [each.usage for each in changes if isinstance(each, Spent) and each.usage != NO_USAGE]
    sent = request if messages is request.messages else replace(request, messages=messages)
    return [*events, StepRequest(step.number, sent, total(filter(None, [step.usage, *spent])))]
