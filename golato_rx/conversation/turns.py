"""One run after another: which input goes next, and what it does to the run under way."""

import functools
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from reactivex import Observable
from reactivex.abc import SchedulerBase
from reactivex.disposable import SingleAssignmentDisposable
from reactivex.subject import AsyncSubject

from golato_rx.conversation.input_queue import InputQueue
from golato_rx.conversation.inputs import Input, Stop
from golato_rx.conversation.outcomes import Carried, Ended, Taken
from golato_rx.conversation.refusals import has_response, refused_prompts, without
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.steering import AfterStep, Steering
from golato_rx.loop.interrupt import interrupt_on
from golato_rx.state.run_state import RunState
from golato_rx.values.errors import Aborted, GolatoError, OptionsError
from golato_rx.values.events import Event, Failed, Feedback, RunStart, Stopped
from golato_rx.values.messages import Message, UserMessage
from golato_rx.values.results import Err

Output: TypeAlias = Event | Taken | Ended


class Callbacks(NamedTuple):
    """How `Turns` talks to whoever feeds it. Any of these may call it back."""

    emit: Callable[[Output], None]
    # Hears an exception that is no failure of a run. Unless it disposes `Turns`, that run ends as an `Err`.
    on_bug: Callable[[Exception], None]
    # Is awaited after each step that another could follow, with that step's last event.
    after_step: AfterStep | None = None
    # Says whether an input's run may begin here. If it may not, the input stays in the queue.
    may_start: Callable[[Input], bool] = lambda _: True


@dataclass(slots=True)
class _Run:
    """The run under way."""

    input: Input | None  # The input that starts it, until its `RunStart` has passed.
    replaying: deque[Event] = field(default_factory=deque)  # The stored events that have yet to pass.
    must_stop: bool = False
    is_ending: bool = False
    began_from: tuple[Message, ...] = ()  # The history of its `RunStart`.
    prompts: list[Message] = field(default_factory=list)  # Its prompt and its steering messages.
    state: RunState = field(default_factory=RunState)
    interrupts: AsyncSubject[GolatoError] = field(default_factory=AsyncSubject)
    subscription: SingleAssignmentDisposable = field(default_factory=SingleAssignmentDisposable)


class Turns:
    """Runs a conversation's inputs, one run at a time. Call it only on the scheduler's thread.

    For each run it emits `Taken`, the run's events, and `Ended` with a result that is not parsed.
    """

    def __init__(self, setup: RunSetup, carried: Carried, scheduler: SchedulerBase, callbacks: Callbacks) -> None:
        self._setup, self._carried, self._scheduler = setup, carried, scheduler
        self._emit, self._on_bug, self._after_step, self._may_start = callbacks
        self._context = copy_context()
        self._queue = InputQueue()
        self._run: _Run | None = None
        self._next_fails_with: GolatoError | None = None
        self._is_overruled = False  # A message came after the pause, so no message waits for a decision.
        self._when_done: Callable[[], None] | None = None
        self._is_busy = self._has_news = self._is_disposed = False

    @property
    def next_input(self) -> Input | None:
        """The input that would start the next run."""
        return self._queue.next(self._carried.awaits_decision, self._is_overruled or self._when_done is not None)

    @property
    def is_idle(self) -> bool:
        """Whether nothing runs or will begin. An input may be left, if `may_start` has refused it."""
        return self._run is None and not self._is_disposed

    def restore(
        self, queue: Sequence[Input], events: Sequence[Event], began: float | None, error: GolatoError | None
    ) -> None:
        """Go on from a stored state. `events` are those of a run that was under way, and `began` at that time.

        With `error`, that run, or else the next, fails with it and runs nothing.
        """
        for input in queue:
            self._queue.add(input)
        self._next_fails_with = error
        if events:
            run = _Run(None, replaying=deque(events))
            self._exclusively(lambda: self._start(run, lambda setup: setup.resumed(events, began)))
        self._advance()

    def take(self, input: Input | Stop) -> None:
        if isinstance(input, Input):
            self._is_overruled |= input.is_message and (self._run is None or self._run.is_ending)
            self._queue.add(input)
        elif self._run is not None:
            self._run.must_stop = True
        self._advance()

    def take_late(self, input: Input | Stop) -> None:
        """Take an input that was accepted before the last run ended, and so cannot have been meant for a later one."""
        if isinstance(input, Input):
            self._queue.add(input)
        self._advance()

    def finish(self, when_done: Callable[[], None]) -> None:
        """Say that no input will follow, so that no message waits for a decision any longer."""
        self._when_done = when_done
        self._advance()

    def dispose(self) -> None:
        self._is_disposed = True
        if self._run is not None:
            self._run.subscription.dispose()

    def _exclusively(self, action: Callable[[], None]) -> None:
        """Run `action`, and only then what it sets off, so that events stay in order and the stack stays flat."""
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
            if not (run.input or run.replaying or run.is_ending) and (run.must_stop or self._queue.has_interruption):
                run.interrupts.on_next(Aborted("stopped" if run.must_stop else "interrupted by a new message"))
                run.interrupts.on_completed()
        elif (input := self.next_input) is None:
            if self._when_done is not None:
                self._when_done()
        elif self._may_start(input):
            context = (input.origin.context if input.origin else self._context).copy()
            context.run(self._start, _Run(input), lambda setup: setup.run(self._carried, input.content))

    def _start(self, run: _Run, build: Callable[[RunSetup], Observable[Event]]) -> None:
        steering = Steering(self._queue.urgent, self._take_out, self._after_step)
        setup, failure, self._next_fails_with = self._setup, self._next_fails_with, None
        if run.input is not None and run.input.origin is not None:
            setup = setup.with_params({"span": run.input.origin.span})
        try:
            events = build(setup.with_stages(after=[steering.offer]))
        except Exception as error:
            if isinstance(error, OptionsError) and run.input is not None:
                return self._reject(run.input, error)
            self._on_bug(error)
            failure = _as_failure(error)
        self._run, self._is_overruled = run, False
        if run.input is not None:
            self._queue.remove(run.input)
        if failure is not None:
            return self._fail(run, failure)
        run.subscription.disposable = interrupt_on(run.interrupts)(events).subscribe(
            functools.partial(steering.confirm, functools.partial(self._on_event, run)),
            lambda error: self._exclusively(lambda: self._on_error(run, error)),
            lambda: self._exclusively(lambda: self._end(run)),
            scheduler=self._scheduler,
        )
        return None

    def _take_out(self, input: Input) -> None:
        self._queue.remove(input)
        self._emit(Taken(input.page))

    def _reject(self, input: Input, error: OptionsError) -> None:
        history = self._carried.history
        self._take_out(input)
        self._emit(Ended(Err(error, history=history), history))
        self._has_news = True

    def _on_event(self, run: _Run, event: Event) -> None:
        run.state.add(event)
        if type(event) is RunStart:
            run.began_from, run.prompts = event.history, list(event.messages)
        elif type(event) is Feedback and event.is_steering:
            run.prompts.append(event.message)
        if run.replaying:
            run.replaying.popleft()
            self._advance()
            return
        kind = type(event)
        if kind is RunStart and run.input is not None:
            self._emit(Taken(run.input.page, time.time()))
            run.input, self._has_news = None, True
        elif kind is Stopped or kind is Failed:
            run.is_ending = True
        was_busy, self._is_busy = self._is_busy, True  # This is `_exclusively`, without its cost for each delta.
        try:
            self._emit(event)
        finally:
            self._is_busy = was_busy
        if self._has_news:
            self._advance()

    def _on_error(self, run: _Run, error: Exception) -> None:
        if run.state.failed is not None:
            return self._end(run)
        self._on_bug(error)
        return self._fail(run, _as_failure(error))

    def _fail(self, run: _Run, error: GolatoError) -> None:
        """End a run that cannot end itself. Even one that never began ends with its history whole."""
        if run.input is None:
            opening = list(run.replaying)
        else:
            content = run.input.content
            opening = [RunStart(self._carried.history, (content,) if isinstance(content, UserMessage) else ())]
        for event in opening:
            self._on_event(run, event)
        for event in list(run.state.closing(error)):
            self._on_event(run, event)
        self._end(run)

    def _end(self, run: _Run) -> None:
        result = run.state.result()
        history = result.history
        if self._carried.refusals and run.prompts and not has_response(result.messages):
            history = (*run.began_from, *result.messages)  # The provider has answered nothing that `Recovery` tried.
        if refused := refused_prompts(result, run.prompts, has_sent=run.state.step > 0):
            history = without(history, result.messages[refused[0] :])
        ended = Ended(result, history, refused)
        self._run, self._carried, self._has_news = None, self._carried.after(ended), True
        self._emit(ended)


def _as_failure(error: Exception) -> GolatoError:
    """Keep only the class name of a foreign exception, since its text can hold secrets."""
    return error if isinstance(error, GolatoError) else GolatoError(f"the run raised {type(error).__name__}")
