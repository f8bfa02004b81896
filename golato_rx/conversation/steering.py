"""Adding queued messages to the run under way."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

import reactivex as rx
from reactivex import Observable
from reactivex.scheduler import ImmediateScheduler

from golato_rx.conversation.inputs import Input
from golato_rx.loop.after_step import after_step
from golato_rx.reactive.bridge import from_async
from golato_rx.values.events import Event, Failed, Feedback, Spent, StepComplete, StepRequest, Stopped
from golato_rx.values.messages import UserMessage

Settle = Callable[[Event], Awaitable[None]]


class Steering:
    """Any stage may refuse the next step, so a message is first offered, and is taken only when that step is sent.

    `offer` is a stage that ends a step with `Feedback`. `confirm` hears the whole run, and holds that `Feedback`
    until the next `StepRequest`. If none comes, the run's readers never see it, and it stays queued.
    """

    def __init__(self, queue: Iterable[Input], take: Callable[[Input], None], settle: Settle | None) -> None:
        self._queue = queue
        self._take = take
        self._settle = settle
        self._offered: dict[Input, Feedback] = {}
        self._held: list[Event] = []
        self._last: Event | None = None

    def offer(self, step: Observable[Event]) -> Observable[Event]:
        return after_step(step, self._feedback)

    def _feedback(self, last: Event) -> Observable[Event] | None:
        async def once(settle: Settle) -> AsyncIterator[Event]:
            await settle(last)
            for feedback in self._offer_queued():
                yield feedback

        if self._settle is not None:
            return from_async(functools.partial(once, self._settle))
        return rx.from_iterable(offers, ImmediateScheduler()) if (offers := self._offer_queued()) else None

    def _offer_queued(self) -> list[Event]:
        self._offered = {
            each: Feedback(each.content, is_steering=True)
            for each in self._queue
            if each.on_busy == "steer" and isinstance(each.content, UserMessage)
        }
        return list(self._offered.values())

    def confirm(self, emit: Callable[[Event], None], event: Event) -> None:
        if type(event) is Spent:
            emit(event)
        elif self._offered:
            self._hold(event, emit)
        else:
            self._last = event
            emit(event)

    def _hold(self, event: Event, emit: Callable[[Event], None]) -> None:
        if not isinstance(event, StepRequest | Stopped | Failed):
            self._held.append(event)
            return
        was_done = isinstance(self._last, StepComplete) and self._last.message.stop_reason != "pause"
        offered, held = self._offered, self._held
        self._offered, self._held, self._last = {}, [], event
        if isinstance(event, StepRequest):
            for input in offered:
                self._take(input)
        else:
            # A `Compacted` would hold the messages that are now withdrawn.
            ours = set(map(id, offered.values()))
            held = [each for each in held if isinstance(each, Feedback) and id(each) not in ours]
        for each in held:
            emit(each)
        if held or not (was_done and isinstance(event, Stopped)):  # Or else it stopped only the step that we added.
            emit(event)
