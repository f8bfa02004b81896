"""One run after another: which input goes next, and what it does to the run under way."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import reactivex as rx
from reactivex import Observable
from reactivex.abc import SchedulerBase
from reactivex.disposable import SingleAssignmentDisposable
from reactivex.subject import AsyncSubject

from golato_rx.conversation.inputs import Input, Stop, Taken
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.steering import Settle, Steering
from golato_rx.loop.interrupt import interrupt_on
from golato_rx.loop.loop import Stage
from golato_rx.state.run_state import RunState
from golato_rx.values.errors import Aborted, GolatoError, OptionsError
from golato_rx.values.events import Event, Failed, RunStart, Stopped
from golato_rx.values.messages import Message, UserMessage
from golato_rx.values.results import Err, Result

Output: TypeAlias = Event | Result[Any] | Taken


@dataclass(slots=True)
class _Run:
    input: Input | None  # Until its `RunStart` has passed.
    replaying: deque[Event] = field(default_factory=deque)  # The stored events that have yet to pass.
    must_stop: bool = False
    is_ending: bool = False
    state: RunState = field(default_factory=RunState)
    interrupts: AsyncSubject[GolatoError] = field(default_factory=AsyncSubject)
    subscription: SingleAssignmentDisposable = field(default_factory=SingleAssignmentDisposable)


class Turns:
    """Its methods are for the scheduler's thread, and `emit` may call them. Results are not parsed.

    `on_bug` hears an exception that is no failure of a run. Unless it disposes, that run ends as an `Err`.
    `settle` is awaited after each step that another could follow, with that step's last event.
    """

    def __init__(
        self,
        setup: RunSetup,
        history: tuple[Message, ...],
        scheduler: SchedulerBase,
        emit: Callable[[Output], None],
        on_bug: Callable[[Exception], None],
        settle: Settle | None = None,
    ) -> None:
        self._setup, self._history, self._scheduler = setup, history, scheduler
        self._emit, self._on_bug, self._settle = emit, on_bug, settle
        self._queue: deque[Input] = deque()
        self._urgent: deque[Input] = deque()  # Those that steer or interrupt, which go first.
        self._run: _Run | None = None
        self._awaits_decision = False
        self._is_overruled = False  # A message came after the request for approval.
        self._when_done: Callable[[], None] | None = None
        self._is_busy = self._has_news = self._is_disposed = False

    @property
    def is_idle(self) -> bool:
        return self._run is None and self._next_input() is None and not self._is_disposed

    def restore(self, queue: Sequence[Input], awaits_decision: bool, events: Sequence[Event]) -> None:
        """Go on from a stored state. `events` are those of a run that was under way."""
        for input in queue:
            self._line_of(input).append(input)
        self._awaits_decision = awaits_decision
        if events:
            run = _Run(None, replaying=deque(events))
            self._exclusively(lambda: self._start(run, lambda stage: self._setup.resumed(events, stage)))
        self._advance()

    def take(self, input: Input | Stop) -> None:
        if isinstance(input, Input):
            self._is_overruled |= input.is_message and (self._run is None or self._run.is_ending)
            self.enqueue(input)
        elif self._run is not None:
            self._run.must_stop = True
            self._advance()

    def enqueue(self, input: Input) -> None:
        """`take`, for an input that was accepted before the last run ended."""
        self._line_of(input).append(input)
        self._advance()

    def finish(self, when_done: Callable[[], None]) -> None:
        """No input will follow, so no message waits for a decision any longer."""
        self._when_done = when_done
        self._advance()

    def dispose(self) -> None:
        self._is_disposed = True
        if self._run is not None:
            self._run.subscription.dispose()

    def _line_of(self, input: Input) -> deque[Input]:
        return self._queue if input.on_busy == "queue" else self._urgent

    def _next_input(self) -> Input | None:
        if self._awaits_decision:
            if decisions := next((each for each in self._queue if not each.is_message), None):
                return decisions
            if not (self._is_overruled or self._when_done or self._has_interruption()):
                return None
        return next(iter(self._urgent or self._queue), None)

    def _has_interruption(self) -> bool:
        return any(each.on_busy == "interrupt" for each in self._urgent)

    def _exclusively(self, action: Callable[[], None]) -> None:
        """What `action` sets off waits until it has returned, so events stay in order and the stack stays flat."""
        was_busy, self._is_busy = self._is_busy, True
        try:
            action()
        finally:
            self._is_busy = was_busy
        self._advance()

    def _advance(self) -> None:
        self._has_news = True
        while self._has_news and not self._is_busy and not self._is_disposed:
            self._has_news, self._is_busy = False, True
            try:
                self._act()
            finally:
                self._is_busy = False

    def _act(self) -> None:
        if (run := self._run) is not None:
            if not (run.input or run.replaying or run.is_ending) and (run.must_stop or self._has_interruption()):
                run.interrupts.on_next(Aborted("stopped" if run.must_stop else "interrupted by a new message"))
                run.interrupts.on_completed()
        elif input := self._next_input():
            self._start(_Run(input), lambda stage: self._setup.run(self._history, input.content, stage))
        elif self._when_done is not None:
            self._when_done()

    def _start(self, run: _Run, build: Callable[[Stage], Observable[Event]]) -> None:
        steering = Steering(self._urgent, self._take_out, self._settle)
        try:
            events = build(steering.offer)
        except Exception as error:
            if isinstance(error, OptionsError) and run.input is not None:
                self._refuse(run.input, error)
                return
            events = rx.throw(error)
        self._run, self._is_overruled = run, False
        if run.input is not None:
            self._line_of(run.input).remove(run.input)
        run.subscription.disposable = interrupt_on(run.interrupts)(events).subscribe(
            functools.partial(steering.confirm, functools.partial(self._on_event, run)),
            lambda error: self._exclusively(lambda: self._fail(run, error)),
            lambda: self._exclusively(lambda: self._end(run)),
            scheduler=self._scheduler,
        )

    def _take_out(self, input: Input) -> None:
        self._line_of(input).remove(input)
        self._emit(Taken(input.page))

    def _refuse(self, input: Input, error: OptionsError) -> None:
        self._take_out(input)
        self._emit(Err(error, history=self._history))
        self._has_news = True

    def _on_event(self, run: _Run, event: Event) -> None:
        run.state.add(event)
        if run.replaying:
            run.replaying.popleft()
            self._advance()
            return
        kind = type(event)
        if kind is RunStart and run.input is not None:
            self._emit(Taken(run.input.page))
            run.input, self._has_news = None, True
        elif kind is Stopped or kind is Failed:
            run.is_ending = True
        was_busy, self._is_busy = self._is_busy, True  # `_exclusively`, without its cost for each delta.
        try:
            self._emit(event)
        finally:
            self._is_busy = was_busy
        if self._has_news:
            self._advance()

    def _fail(self, run: _Run, error: Exception) -> None:
        if run.state.failed is None:
            self._on_bug(error)
            for event in self._unsaid_opening(run):
                self._on_event(run, event)
            # The class name only: an exception's text can hold secrets.
            failure = error if isinstance(error, GolatoError) else GolatoError(f"the run raised {type(error).__name__}")
            for event in list(run.state.closing(failure)):
                self._on_event(run, event)
        self._end(run)

    def _unsaid_opening(self, run: _Run) -> list[Event]:
        """A run that could not even be subscribed to must still end with its history whole."""
        if run.input is None:
            return list(run.replaying)
        content = run.input.content
        return [RunStart(self._history, (content,) if isinstance(content, UserMessage) else ())]

    def _end(self, run: _Run) -> None:
        result = run.state.result()
        self._run, self._history, self._awaits_decision = None, result.history, result.stopped == "approval"
        self._emit(result)
