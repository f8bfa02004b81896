"""The one fold of events: the state of a run, and its result."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from golato_rx.state.batch import Batch
from golato_rx.state.inner_runs import InnerRuns
from golato_rx.state.ledger import UsageLedger
from golato_rx.state.open_response import OpenResponse
from golato_rx.values import events as ev
from golato_rx.values.errors import Aborted, GolatoError
from golato_rx.values.events import PART_EVENTS, REPORT_EVENTS
from golato_rx.values.messages import AssistantMessage, Message, ToolCall, Waiting
from golato_rx.values.results import Err, Ok, Result
from golato_rx.values.usage import Usage
from golato_rx.values.waiting import given_up, open_batch, put_results

_PAUSES = ("approval", "pending")
_MAX_UNCOUNTED = 64  # This bounds memory, since some providers report usage with each delta.


class RunState:
    """The state that the events so far add up to. Give it those of a run, of one step or of a bare model, unfiltered.

    `history` and `messages` are as in a `Result`, but leave out a response that is under way. `final` is the last
    whole response, `step` the number of the last `StepRequest`, `stopped` the reason of a `Stopped`, and `failed` the
    `Failed` that the events end on. `awaits_response` is true from a request until its response has ended.
    `pending` lists the calls that a paused run waits on.
    """

    # If the last event was a delta of text or thinking, `delta_type` is its class, and the next of that class needs
    # only its text appended to `deltas`. `Guard` does that itself, to save a call. They are slots for speed.
    __slots__ = ("__dict__", "delta_type", "deltas")
    deltas: list[str]

    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.delta_type: type | None = None
        self.history: list[Message] = []
        self.messages: list[Message] = []
        self.final: AssistantMessage | None = None
        self.step = 0
        self.stopped: ev.StoppedReason | None = None
        self.pending: tuple[Waiting, ...] = ()
        self.failed: ev.Failed | None = None
        self.awaits_response = True
        self.response: OpenResponse | None = None
        self.batch: Batch | None = None
        self.inner_runs = InnerRuns()
        self._ledger: UsageLedger | None = None
        self._uncounted: list[ev.Event] = []  # The events that the ledger has yet to get.
        self._is_request_out = False  # Unlike `awaits_response`, this is false before a request and between attempts.
        self._held_feedback: tuple[Message, ...] = ()  # It came during a request, and goes after the response.
        for event in events:
            self.add(event)

    def add(self, event: ev.Event) -> None:
        """Take the next event."""
        if (kind := type(event)) is self.delta_type:
            self.deltas.append(event.delta)  # type: ignore[union-attr]
            return
        if kind is ev.Nested:
            self.inner_runs.add(event)  # type: ignore[arg-type]
            return
        self.delta_type = None
        if kind in PART_EVENTS:
            if self.response is not None and (deltas := self.response.add(event)) is not None:
                self.delta_type, self.deltas = kind, deltas
        elif kind in REPORT_EVENTS:
            self._uncounted.append(event)
            if len(self._uncounted) > _MAX_UNCOUNTED:
                self._update_ledger()
            if self.batch is not None:
                self.batch.add(event)
        else:
            self.failed = None
            self._advance(event)

    @property
    def ledger(self) -> UsageLedger:
        """The count of attempts and tokens. It is brought up to date when it is read, since most folds never do so."""
        return self._update_ledger()

    @property
    def usage(self) -> Usage | None:
        """The tokens reported so far, those of attempts in flight included."""
        return self.ledger.usage if self._ledger or self._uncounted else None

    @property
    def spent(self) -> tuple[ev.Spent, ...]:
        """A `Spent` for each attempt that began, and for each side call."""
        return self.ledger.spent

    def failure(self, error: GolatoError) -> ev.Failed:
        """Make a `Failed` with the partial message that the events have shown."""
        usage = self.ledger.answering.usage if self.ledger.answering else None
        return ev.Failed(error, self.response.draft().partial(error, usage) if self.response else None)

    def discards(self, error: GolatoError, partial: AssistantMessage | None = None) -> list[ev.AttemptDiscarded]:
        """Give the events that give up the attempts in flight. `partial` is the message of the one that failed."""
        discards = []
        for each in self.ledger.open:
            is_answering = each is self.ledger.answering
            usage = partial.usage if is_answering and partial and partial.usage else each.usage
            is_shown = is_answering and self.response is not None and self.response.draft().has_content
            discards.append(ev.AttemptDiscarded(each.model, error, usage, is_shown, each.id))
        if partial and not discards:  # A hand-written model may fail with a message and no other event.
            discards.append(ev.AttemptDiscarded(partial.model, error, partial.usage))
        return discards

    def closing_inner_runs(self, error: GolatoError) -> Iterator[ev.Nested]:
        """Yield the events that end each open inner run as cancelled. The last of each carries its `Result`."""
        return self.inner_runs.closing(error, RunState)

    def closing(self, error: GolatoError) -> Iterator[ev.Event]:
        """Yield the events that end the stream now with `error`, keeping what was shown and finished."""
        yield from self.closing_inner_runs(error)
        if self.batch is not None:
            yield from self.batch.closing(str(error))
        elif self.response is None:
            yield from self.discards(error)[:-1]  # The `Failed` ends the last attempt in flight.
        yield self.failure(error)

    def result(self) -> Result[AssistantMessage]:
        """Give the run's result. For a run that was cut short, first add the events of `closing`."""
        final, failed, stopped = self.final, self.failed, self.stopped
        last: list[Message] = []
        if failed and failed.message:
            final = failed.message
            last += [final] if _is_worth_keeping(final) else []
        messages, history = self.messages + last, self.history + last
        # Calls stay open only where the caller can still answer them: after a pause, or with no `run_tools`.
        will_not_run = failed or stopped not in (None, *_PAUSES) or (final and not final.is_whole)
        # Calls that came with the given history and never began are not this run's to give up.
        if will_not_run and (batch := open_batch(history)) and (batch.results or open_batch(messages)):
            results = given_up(batch, {})
            put_results(results, messages)
            put_results(results, history)
        ledger = self.ledger
        outcome: dict[str, Any] = {
            "final": final,
            "messages": tuple(messages),
            "history": tuple(history),
            "usage": ledger.usage,
            "usage_by_model": ledger.usage_by_model,
            "stopped": stopped,
            "pending": () if will_not_run else self.pending,
            "spent": ledger.spent,
        }
        if failed is None and final is not None:
            return Ok(final, **outcome)
        why = "the run ended before any response" if stopped is None else f"stopped before any response: {stopped}"
        return Err(failed.error if failed else Aborted(why), **outcome)

    def _update_ledger(self) -> UsageLedger:
        """Give the ledger, once it has counted the events that were kept for it."""
        ledger = self._ledger = self._ledger or UsageLedger()
        for event in self._uncounted:
            ledger.add(event)
        self._uncounted.clear()
        return ledger

    def _advance(self, event: ev.Event) -> None:
        """Take an event that is not a part, a report or `Nested`."""
        # The folds test `type(event)`, since `match` on classes takes several times as long.
        if type(event) is ev.StepStart:
            self._uncounted.append(event)
            self.response, self.awaits_response = OpenResponse(event), True
        elif type(event) is ev.StepComplete:
            self._end_response(event)
            self._add_response(event.message)
        elif type(event) is ev.StepRequest:
            self.history = self.history or list(event.request.messages)  # These are the events of one step.
            self.step, self.awaits_response, self._is_request_out = event.number, True, True
        elif type(event) is ev.RunStart:  # After a stock `catch` it replaces the failed run, whose usage still counts.
            self.history, self.messages = [*event.history, *event.messages], list(event.messages)
            self.final = self.stopped = self.batch = None
            self.step, self.awaits_response, self._held_feedback, self.pending = 0, True, (), ()
        elif type(event) is ev.ToolResultsStart:
            self._begin_batch(event)
        elif type(event) is ev.ToolResultsComplete:
            put_results(event.message, self.messages)
            put_results(event.message, self.history)
            self.batch = None
        elif type(event) is ev.ToolExecStart and self.batch is not None:
            self.batch.add(event)
        elif (type(event) is ev.ToolExecComplete or type(event) is ev.ToolExecError) and self.batch is not None:
            if event.usage and event.id not in self.batch.usage:  # No `Spent` has reported this call's tokens.
                self._uncounted.append(ev.Spent(event.name, event.usage))
            self.batch.add(event)
        elif type(event) is ev.AttemptDiscarded:
            self._uncounted.append(event)
            self.response, self.awaits_response, self._is_request_out = None, True, False
        elif type(event) is ev.Failed:
            self.failed = event if event.message else replace(event, message=self.failure(event.error).message)
            self._end_response(self.failed)
        elif isinstance(event, ev.Feedback) and (self._is_request_out or self.response is not None):
            self._held_feedback += (event.message,)
        elif isinstance(event, ev.Feedback):
            self.messages.append(event.message)
            self.history.append(event.message)
        elif isinstance(event, ev.Compacted):
            self.history = list(event.messages)
        elif isinstance(event, ev.Stopped):
            self._stop(event)

    def _add_response(self, message: AssistantMessage) -> None:
        """Add a response that has ended to the history, and after it the feedback that was held."""
        self.final = message
        added = (message, *self._held_feedback) if _is_worth_keeping(message) else self._held_feedback
        self.messages += added
        self.history += added
        self._held_feedback = ()

    def _end_response(self, event: ev.StepComplete | ev.Failed) -> None:
        self._uncounted.append(event)
        self.response, self.batch, self.awaits_response, self._is_request_out = None, None, False, False

    def _begin_batch(self, start: ev.ToolResultsStart) -> None:
        """Open a batch for the response that the history ends on. A `start` with no calls means all of its calls."""
        batch = open_batch(self.history)
        response = batch.response if batch else None
        if response is not None and not start.calls:
            start = replace(start, calls=response.tool_calls)
        elif response is not None and start.calls != response.tool_calls:
            response = self._show_edits(response, start.calls)
        self.final, self.batch, self.awaits_response = response or self.final, Batch(start), False

    def _show_edits(self, response: AssistantMessage, calls: tuple[ToolCall, ...]) -> AssistantMessage:
        """Put calls that a decision has edited in the history, in place of those that the model wrote."""
        by_id = {call.id: call for call in calls}
        parts = [by_id.get(part.id, part) if isinstance(part, ToolCall) else part for part in response.parts]
        edited = replace(response, parts=tuple(parts))
        for messages in (self.history, self.messages):
            messages[:] = [edited if each is response else each for each in messages]
        return edited

    def _stop(self, stopped: ev.Stopped) -> None:
        """Close what was under way, keeping a partial response, and list the calls that a pause waits for."""
        reason = stopped.reason
        if self.response or self.batch:
            for event in self.closing(Aborted(f"stopped: {reason}")):
                self.add(event)
            if self.failed and self.failed.message:
                self._add_response(self.failed.message)
        self.stopped, self.failed, self.awaits_response = reason, None, False
        if reason in _PAUSES and (batch := open_batch(self.history)) is not None:
            unapproved = tuple([Waiting(call, "approval") for call in stopped.pending])
            self.pending = unapproved if batch.results is None else batch.results.waiting


def _is_worth_keeping(message: AssistantMessage) -> bool:
    """Say whether a response belongs in the history. One that failed before any content does not."""
    return bool(message.parts) or message.error is None
