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
from golato_rx.values.events import (
    Compacted,
    Event,
    Failed,
    Feedback,
    Nested,
    Spent,
    StepComplete,
    StepRequest,
    Stopped,
)
from golato_rx.values.messages import UserMessage

AfterStep = Callable[[Event], Awaitable[None]]


class Steering:
    """Adds the steering messages in `queue` to one run, and calls `take` for each that the run accepts.

    Any stage may refuse the next step, so a message is first offered, and is taken only when that step is sent.
    `offer` is a stage that ends a step with `Feedback`. `confirm` hears the whole run, and holds that `Feedback`
    until the next `StepRequest`. If none comes, the run's readers never see it, and the message stays queued.
    """

    def __init__(self, queue: Iterable[Input], take: Callable[[Input], None], wait: AfterStep | None) -> None:
        self._queue = queue
        self._take = take
        self._wait = wait
        self._offered: dict[Input, Feedback] = {}
        self._held: list[Event] = []
        self._last: Event | None = None

    def offer(self, step: Observable[Event]) -> Observable[Event]:
        return after_step(step, self._feedback)

    def confirm(self, emit: Callable[[Event], None], event: Event) -> None:
        if type(event) is Spent or type(event) is Nested:
            emit(event)
        elif not self._offered:
            self._last = event
            emit(event)
        elif isinstance(event, StepRequest):
            self._accept(event, emit)
        elif isinstance(event, Stopped | Failed):
            self._withdraw(event, emit)
        else:
            self._held.append(event)

    def _feedback(self, last: Event) -> Observable[Event] | None:
        async def after_waiting(wait: AfterStep) -> AsyncIterator[Event]:
            await wait(last)
            for feedback in self._offer_queued():
                yield feedback

        if self._wait is not None:
            return from_async(functools.partial(after_waiting, self._wait))
        return rx.from_iterable(offers, ImmediateScheduler()) if (offers := self._offer_queued()) else None

    def _offer_queued(self) -> list[Event]:
        self._offered = {
            each: Feedback(each.content, is_steering=True)
            for each in self._queue
            if each.on_busy == "steer" and isinstance(each.content, UserMessage)
        }
        return list(self._offered.values())

    def _accept(self, request: StepRequest, emit: Callable[[Event], None]) -> None:
        inputs, held = self._end_offer(request)
        for event in held:
            if id(event) in inputs:
                self._take(inputs[id(event)])
            emit(event)
        emit(request)

    def _withdraw(self, end: Stopped | Failed, emit: Callable[[Event], None]) -> None:
        was_done = isinstance(self._last, StepComplete) and self._last.message.stop_reason != "pause"
        inputs, held = self._end_offer(end)
        # A `Compacted` is dropped too, since it would hold the messages that are now withdrawn.
        held = [each for each in held if id(each) not in inputs and not isinstance(each, Compacted)]
        for event in held:
            emit(event)
        has_feedback = any(isinstance(each, Feedback) for each in held)
        if has_feedback or not (was_done and isinstance(end, Stopped)):  # Or it stopped only the step that we added.
            emit(end)

    def _end_offer(self, event: Event) -> tuple[dict[int, Input], list[Event]]:
        """Give the offered inputs by the identity of their `Feedback`, and the events that were held."""
        inputs, held = {id(feedback): input for input, feedback in self._offered.items()}, self._held
        self._offered, self._held, self._last = {}, [], event
        return inputs, held
