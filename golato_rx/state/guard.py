"""The base of operators that keep a stream of events well formed, however its source ends or is interrupted."""

import asyncio
from dataclasses import replace
from typing import Any, TypeVar

from reactivex import Observable

from golato_rx.reactive.bridge import from_task
from golato_rx.reactive.cleanup import dispose_and_collect, still_cleaning_up
from golato_rx.reactive.link import Link
from golato_rx.reactive.loops import wait_for_tasks
from golato_rx.state.run_state import RunState
from golato_rx.values.errors import Aborted, GolatoError, ModelError, StreamClosedBeforeTerminal
from golato_rx.values.events import AttemptDiscarded, Event, Failed, Nested, RunStart, Spent, ToolExecDelta
from golato_rx.values.response_error import is_edited, note_response_error, with_error

Out = TypeVar("Out")


class Guard(Link[Event, Out]):
    """An operator that folds its source into `state`. A subclass gets each event in `accept`, and the end in `ended`.

    For speed, a delta that follows another of its class skips `accept`, and a `Nested` goes to `accept_inner`.

    A source that fails or just stops, as a hand-written model may, gets the `Failed` that it left out. One that goes on
    after a `Failed`, as behind a stock `catch`, has it turned into an `AttemptDiscarded`.
    """

    __slots__ = ("state",)

    _failure: Failed | None = None  # Held until what follows shows whether it ended the stream.
    _is_closing = False
    _cleaning_up: tuple[asyncio.Task[Any], ...] = ()

    def __init__(self, source: Observable[Event] | None) -> None:
        super().__init__(source)
        self.state = RunState()

    def on_next(self, event: Any, /) -> None:
        state, kind = self.state, type(event)
        if kind is state.delta_type:
            state.deltas.append(event.delta)
            return self.emit(event)
        if kind is Nested:
            return self.accept_inner(event)
        if self._failure is not None and not _leaves_it_last(event, self._failure):
            self._go_on_after_failure(is_same_run=kind is not RunStart)
        if kind is ToolExecDelta and state.batch is not None and event.id in state.batch.running:
            return self.emit(event)  # Progress changes no state, and `as_tool` reports it for each token.
        if kind is not Failed:
            return self.accept(event)
        state.delta_type = None
        self._failure = event if event.message else replace(event, message=state.failure(event.error).message)
        return None

    def accept(self, event: Any) -> None:
        self.state.add(event)
        self.emit(event)

    def accept_inner(self, event: Any) -> None:
        """Take a `Nested`, which changes nothing of the run around it."""
        self.state.inner_runs.add(event)
        self.emit(event)

    def on_error(self, error: Exception) -> None:
        failure = self._failure
        if failure is not None and failure.error is not error:
            if is_edited(failure, error):
                error = failure.error
                self._failure = replace(with_error(failure, error), retried=failure.retried)
            elif isinstance(error, ModelError | Aborted):  # A `catch` has put one error in another's place.
                self._failure = with_error(failure, error)
        if self._accept_failure() or not isinstance(error, ModelError | Aborted):
            self.ended(error)
        else:
            self._close(error)

    def on_completed(self) -> None:
        if not self._accept_failure() and (self.state.awaits_response or self.state.batch):
            self._close(StreamClosedBeforeTerminal("the event stream ended before its step had"))
        else:
            self.ended(None)

    def ended(self, error: Exception | None) -> None:
        self.end(error)

    def interrupt(self, error: GolatoError, *, at_once: bool = True) -> None:
        """Dispose the source, wait for its clean-up, and fail with what had been shown and finished.

        Without `at_once`, an event that is on its way to the consumers reaches them first.
        """
        if self._is_closing or self.disposed or self.state.failed or self.upstream is None:
            return
        if self.state.history or self.state.ledger.entries:
            self._interrupt(error, at_once)
        else:  # A run may be about to say what it began from, and its result needs that.
            self.after(0, lambda: self._interrupt(error, at_once=True))

    def _interrupt(self, error: GolatoError, at_once: bool) -> None:
        if self.upstream is None:
            return
        self._is_closing = True
        self.cancel_timer()
        tasks = self._cleaning_up = tuple(dispose_and_collect(self.upstream))
        if tasks:
            self.follow(from_task(lambda _: wait_for_tasks(tasks)), on_completed=lambda: self._close(error))
        elif at_once:
            self._close(error)
        else:
            self.after(0, lambda: self._close(error))

    def release(self) -> None:
        if self._cleaning_up:
            still_cleaning_up(*self._cleaning_up)
            self._cleaning_up = ()
        super().release()

    def _go_on_after_failure(self, is_same_run: bool) -> None:
        """Turn the held `Failed` into discards, since more events have come. One that ended a whole run stays."""
        failure, state = self._failure, self.state
        if failure is None or not (is_same_run and state.awaits_response):
            self._accept_failure()
            return
        self._failure = None
        error = failure.own_error
        for discard in state.discards(error, failure.message) or [AttemptDiscarded(None, error)]:
            self.accept(discard)

    def _accept_failure(self) -> bool:
        """Pass on any `Failed` that was held, and say whether the events end on one."""
        failure, self._failure = self._failure, None
        if failure is not None:
            note_response_error(failure.error)
            for event in (*self.state.closing_inner_runs(failure.error), failure):
                self.accept(event)
        return failure is not None or self.state.failed is not None

    def _close(self, error: GolatoError) -> None:
        """Emit the events that end whatever is under way, and then fail."""
        self._is_closing, self._cleaning_up, self._failure = True, (), None
        note_response_error(error)
        for event in self.state.closing(error):
            self.accept(event)
            if self.disposed:
                return
        self.ended(error)


def _leaves_it_last(event: Event, failure: Failed) -> bool:
    """Whether the stream may still end on a failure after this event: a side call's report, or that failure again."""
    if type(event) is Failed and event.message is not None and failure.message is not None:
        return event.message.id == failure.message.id
    return type(event) is Spent
