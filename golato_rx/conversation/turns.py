"""One run after another: which input goes next, and what it does to the run under way."""

import functools
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from reactivex import Observable
from reactivex.abc import SchedulerBase
from reactivex.disposable import SingleAssignmentDisposable
from reactivex.subject import AsyncSubject

from golato_rx.conversation.chat_state import ChatState
from golato_rx.conversation.input_queue import InputQueue
from golato_rx.conversation.inputs import Input, Stop
from golato_rx.conversation.outcomes import Carried, Ended, Taken
from golato_rx.conversation.recovery import needs_recovery
from golato_rx.conversation.run_record import RunRecord
from golato_rx.conversation.run_setup import RunSetup
from golato_rx.conversation.steering import AfterStep, Steering
from golato_rx.conversation.waiting_calls import decisions_in, fits, start_giving_up, with_answers
from golato_rx.loop.interrupt import interrupt_on
from golato_rx.runs.params import Params
from golato_rx.values.errors import Aborted, GolatoError, OptionsError
from golato_rx.values.events import Event, RunStart, ToolResultsComplete
from golato_rx.values.messages import ToolMessage, ToolResult, UserMessage
from golato_rx.values.results import Err
from golato_rx.values.waiting import waiting_in

Emitted: TypeAlias = Event | Taken | Ended
_NO_PAGE = 0  # This is the page in the `Taken` of a run that takes no input.


class Callbacks(NamedTuple):
    """How `Turns` talks to whoever feeds it. Any of these may call it back."""

    emit: Callable[[Emitted], None]
    # Hears an exception that is no failure of a run. Unless it disposes `Turns`, that run ends as an `Err`.
    on_bug: Callable[[Exception], None]
    # Is awaited after each step that another could follow, with that step's last event.
    after_step: AfterStep | None = None
    # Says whether an input's run may begin here. If it may not, the input stays in the queue.
    may_start: Callable[[Input], bool] = lambda _: True


@dataclass(slots=True)
class _Run:
    """The run under way."""

    inputs: list[Input] | None  # Those that it takes, its message first. `None` once they are emitted as `Taken`.
    replaying: deque[Event] = field(default_factory=deque)  # The stored events that have yet to pass.
    stop: Stop | None = None  # The request to cancel it, if one has come.
    record: RunRecord = field(default_factory=RunRecord)
    interrupts: AsyncSubject[GolatoError] = field(default_factory=AsyncSubject)
    subscription: SingleAssignmentDisposable = field(default_factory=SingleAssignmentDisposable)

    @property
    def has_begun(self) -> bool:
        """Whether its `RunStart` and any stored events have passed, so that cancelling it would lose none of them."""
        return self.inputs is None and not self.replaying


class Turns:
    """Runs a conversation's inputs, one run at a time. Call it only on the scheduler's thread.

    For each run it emits `Taken`, the run's events, and `Ended` with a result that is not parsed.

    The public methods only note what has come and call `_advance`, and `_act` makes every decision. A callback may call
    those methods at any time. What it sets off then waits until it has returned, so that events stay in order and the
    stack stays flat.
    """

    def __init__(self, setup: RunSetup, carried: Carried, scheduler: SchedulerBase, callbacks: Callbacks) -> None:
        self._setup, self._carried, self._scheduler = setup, carried, scheduler
        self._emit, self._on_bug, self._after_step, self._may_start = callbacks
        self._context = copy_context()
        self._queue = InputQueue()
        self._run: _Run | None = None
        self._next_fails_with: GolatoError | None = None
        self._has_message_since_pause = False  # Then the next message gives up the calls that wait.
        self._must_give_up = False  # A stop came for a run that has paused, or is about to.
        self._when_done: Callable[[], None] | None = None
        self._is_disposed = False
        self._is_acting = False  # A caller further up the stack will call `_act` when it is safe to.
        self._must_act = False  # Something has changed since `_act` last began.

    @property
    def next_input(self) -> Input | None:
        """The input that would start the next run."""
        return self._queue.next(self._carried.pending, self._has_message_since_pause or self._when_done is not None)

    @property
    def is_idle(self) -> bool:
        """Whether nothing runs or will begin. An input may be left, if `may_start` has refused it."""
        return self._run is None and not self._is_disposed

    def restore(self, state: ChatState, events: Sequence[Event], error: GolatoError | None) -> None:
        """Go on from a stored state. `events` are those of a run that was under way.

        With `error`, that run, or else the next, fails with it and runs nothing.
        """
        for input in state.queue:
            self._queue.add(input)
        self._next_fails_with, self._must_give_up = error, state.must_give_up
        if events:
            run, began = _Run(None, replaying=deque(events)), state.run.began if state.run else None
            self._advance_after(lambda: self._subscribe(run, lambda setup: setup.resumed(events, began)))
        self._advance()
        for arrival in state.arrivals:
            self.take(arrival)

    def take(self, input: Input | Stop) -> None:
        """Queue an input, or note a stop, and act on it."""
        if isinstance(input, Input):
            self._has_message_since_pause |= input.is_message and (self._run is None or self._run.record.is_ending)
            self._queue.add(input)
        elif self._run is None:
            self._must_give_up = True
        else:
            self._run.stop = self._run.stop or input
        self._advance()

    def take_late(self, input: Input | Stop) -> None:
        """Take an input that the log accepted while it still showed a run that has since ended here.

        Its sender has not seen that end. So a message does not give up calls that now wait, and a stop does not cancel
        the run of a later prompt.
        """
        if isinstance(input, Input):
            self._queue.add(input)
            self._advance()
        elif self._run is None or self._run.record.is_ending or not self._run.record.prompts:
            self.take(input)

    def finish(self, when_done: Callable[[], None]) -> None:
        """Say that no input will follow, so that no message waits for a decision any longer."""
        self._when_done = when_done
        self._advance()

    def dispose(self) -> None:
        self._is_disposed = True
        if self._run is not None:
            self._run.subscription.dispose()

    def _advance_after(self, action: Callable[[], None]) -> None:
        """Run `action` to its end, and only then act on what it has set off."""
        was_acting, self._is_acting = self._is_acting, True
        try:
            action()
        finally:
            self._is_acting = was_acting
        self._advance()

    def _advance(self) -> None:
        """Act until there is nothing new, unless a caller further up the stack is doing so."""
        self._must_act = True
        while self._must_act and not self._is_acting and not self._is_disposed:
            self._must_act, self._is_acting = False, True
            try:
                self._act()
            finally:
                self._is_acting = False

    def _act(self) -> None:
        """Cancel the run under way if that was asked for. With none, check decisions, and begin the next run."""
        if (run := self._run) is not None:
            if run.has_begun and not run.record.is_ending and (run.stop or self._queue.has_interruption):
                run.interrupts.on_next(run.stop.error if run.stop else Aborted("interrupted by a new message"))
                run.interrupts.on_completed()
            return
        must_give_up, self._must_give_up = self._must_give_up, False
        for input in self._queue.unchecked_decisions if self._carried.pending else ():
            self._accept_decisions(input)
        if must_give_up and self._carried.pending:
            run = self._run = _Run(self._queue.accepted)  # This run only gives the waiting calls their results.
            self._queue.accepted = []
            self._fail(run, Aborted("stopped"))
        elif (next_input := self.next_input) is None:
            if self._when_done is not None:
                self._when_done()
        elif self._may_start(next_input):
            context = next_input.origin.context if next_input.origin else self._context
            context.copy().run(self._begin, next_input)

    def _accept_decisions(self, input: Input) -> bool:
        """Add decisions to those that fit the calls that wait, or else reject them."""
        self._queue.remove(input)
        if input.page and isinstance(input.content, Mapping):
            # A stored early answer was checked when it came, but its call may since have ended by itself.
            waiting = {each.call.id for each in waiting_in(self._carried.history)}
            still_wanted = {id: each for id, each in input.content.items() if id in waiting}
            input = replace(input, content=still_wanted or input.content)
        try:
            self._setup.check_decisions(self._carried, input.content, decisions_in(self._queue.accepted))
        except OptionsError as error:
            self._emit(Taken(input.page))
            self._emit(Ended(Err(error, history=self._carried.history), self._carried.history))
            self._must_act = True
            return False
        self._queue.accepted.append(input)
        return True

    def _begin(self, input: Input) -> None:
        """Begin a new run, from a message or from the decisions that are now complete."""
        prompt = input.content if isinstance(input.content, UserMessage) else None
        # With nothing pending, only a seeded history can take decisions.
        if prompt is None and not self._carried.pending and not self._accept_decisions(input):
            return
        decisions = decisions_in(self._queue.accepted)
        params: Params = {} if input.origin is None else {"span": input.origin.span}
        run = _Run([*([] if prompt is None else [input]), *self._queue.accepted])
        self._subscribe(run, lambda setup: setup.with_params(params).run(self._carried, prompt, decisions))

    def _subscribe(self, run: _Run, build: Callable[[RunSetup], Observable[Event]]) -> None:
        """Make `run`, new or resumed, the one under way, and subscribe to the events that `build` gives."""
        steering = Steering(self._queue.urgent, self._take_from_queue, self._after_step)
        failure, self._next_fails_with = self._next_fails_with, None
        self._run, self._has_message_since_pause = run, False
        for input in run.inputs or ():
            self._queue.remove(input)
        try:
            events = build(self._setup.with_stages(after=[steering.offer]))
        except Exception as error:
            return self._on_error(run, error)
        if failure is not None:
            return self._fail(run, failure)
        run.subscription.disposable = interrupt_on(run.interrupts)(events).subscribe(
            functools.partial(steering.confirm, functools.partial(self._on_event, run)),
            lambda error: self._advance_after(lambda: self._on_error(run, error)),
            lambda: self._advance_after(lambda: self._end(run)),
            scheduler=self._scheduler,
        )
        return None

    def _take_from_queue(self, input: Input) -> None:
        """Take an input that begins no run, since it joins the one under way."""
        self._queue.remove(input)
        self._emit(Taken(input.page))

    def _on_event(self, run: _Run, event: Event) -> None:
        """Record an event of the run, and emit it unless it is a stored one, which readers have had."""
        if run.replaying:
            run.record.add(event)
            run.replaying.popleft()
            self._advance()
            return
        if type(event) is ToolResultsComplete and run.record.waiting and not event.message.waiting:
            # Some calls were waiting and now none is, so the batch was cancelled before the run could pause.
            event = ToolResultsComplete(self._with_queued_answers(event.message, run.record.waiting))
        run.record.add(event)
        if type(event) is RunStart and run.inputs is not None:
            for page in [each.page for each in run.inputs] or [_NO_PAGE]:
                self._emit(Taken(page, time.time()))
            run.inputs, self._must_act = None, True
        # The rest is `_advance_after`, written out since each delta comes this way.
        was_acting, self._is_acting = self._is_acting, True
        try:
            self._emit(event)
        finally:
            self._is_acting = was_acting
        if self._must_act:
            self._advance()

    def _with_queued_answers(self, given_up: ToolMessage, placeholders: Mapping[str, ToolResult]) -> ToolMessage:
        """Put the queued answers to a cancelled batch's waiting calls into its results.

        A call can be answered while others of its batch still run. That answer stays queued until the run pauses, so a
        cancel would lose it. `placeholders` are the results that stood in for the waiting calls, by call id.
        """
        waiting = {each.call.id: each for result in placeholders.values() for each in result.waiting}
        answers = [each for each in self._queue.unchecked_decisions if fits(each.content, waiting)]
        for input in answers:
            self._take_from_queue(input)
        return with_answers(given_up, placeholders, decisions_in(answers))

    def _on_error(self, run: _Run, error: Exception) -> None:
        """End a run that raised. Unless it has emitted a `Failed`, that is a bug."""
        if run.record.state.failed is not None:
            return self._end(run)
        self._on_bug(error)
        return self._fail(run, _as_failure(error))

    def _fail(self, run: _Run, error: GolatoError) -> None:
        """End a run that cannot end itself. Even one that never began ends with its history whole."""
        if run.inputs is None:
            opening = list(run.replaying)
        else:
            prompt = [each.content for each in run.inputs if isinstance(each.content, UserMessage)]
            opening = [start_giving_up(self._carried.history, decisions_in(run.inputs), *prompt)]
        for event in opening:
            self._on_event(run, event)
        for event in list(run.record.state.closing(error)):
            self._on_event(run, event)
        self._end(run)

    def _end(self, run: _Run) -> None:
        ended = run.record.ended(was_recovering=needs_recovery(self._setup.model, self._carried))
        self._run, self._carried, self._must_act = None, self._carried.after(ended), True
        self._must_give_up = run.stop is not None
        self._emit(ended)


def _as_failure(error: Exception) -> GolatoError:
    """Keep only the class name of a foreign exception, since its text can hold secrets."""
    return error if isinstance(error, GolatoError) else GolatoError(f"the run raised {type(error).__name__}")
