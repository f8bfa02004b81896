"""Every decision that the loop makes. There are no observables, timers or I/O here: `loop.py` carries them out.

A step goes through these phases:

    Due ──(the stages subscribe)──▶ Proposed ──(the request comes out)──▶ Sent ──(they complete)──▶ Due, or the end
                                       ▲──(a stage subscribes once more)───┘

A run that goes on from decisions or from stored events begins on an event, and not on a request:

    Resuming ──(the stages subscribe)──▶ Resumed ──(they complete)──▶ Due, or the end

Each `on_` function takes the phase and what has happened, and changes none of its arguments.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from golato_rx.loop import grammar
from golato_rx.loop.requests import Requests, with_originals
from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.errors import GolatoError, OptionsError, StreamClosedBeforeTerminal
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.quick_init import quick_init
from golato_rx.values.request import Request

_UNSENT = (
    "a stage ended its step before the request was sent. To end a run, emit Stopped. To share a step, use "
    "ops.publish(mapper), since ops.share() serves only one"
)
_UNFINISHED = "the event stream ended before its step had"
_SENT_TWICE = "a stage gave a second StepRequest in one step. To send again, catch a failure or emit Feedback"
_UNDONE = (
    "Compacted would undo an earlier stage's edit of the messages, or make it last: compact before editing, or in "
    "gx.prepare(..., last=True)"
)


@quick_init
@dataclass(frozen=True, slots=True)
class Due:
    """Step `number` is next. `message_count` is how many messages the run has, and tells whether the step adds any."""

    number: int
    message_count: int


@quick_init
@dataclass(frozen=True, slots=True)
class Proposed:
    """The stages have `request`, and may edit, delay or refuse it. It `is_stale` once one has changed the history."""

    number: int
    message_count: int
    request: Request
    is_stale: bool = False


@quick_init
@dataclass(frozen=True, slots=True)
class Sent:
    """The model has the request. Its events, and then those of the tools, are passing through the stages."""

    number: int
    message_count: int


@dataclass(frozen=True, slots=True)
class Resuming:
    """The stages have yet to act on `event` of step `number`. Consumers have had it already."""

    number: int
    event: ev.Event
    message_count: int = 0


@dataclass(frozen=True, slots=True)
class Resumed:
    """The stages have the event. The next one of the class `skip` is that event coming back, and is dropped."""

    number: int
    skip: type | None
    message_count: int = 0


Phase: TypeAlias = Due | Proposed | Sent | Resuming | Resumed

# What the loop does with an event that has come out of the stages. After "emit and end step" the stages end by
# themselves, and may still report a `Spent`. They are texts since reading an enum's member is slow in Python 3.11.
Action: TypeAlias = Literal[
    "emit", "emit and send", "emit and end step", "emit and end run", "drop", "drop and end run"
]


def on_opened(state: RunState, unfinished: ev.Event | None) -> Due | Resuming:
    """Give the first phase. `unfinished` is the event that the run goes on from, unless it begins with a request."""
    steps_done = max(state.step - state.awaits_response, 0)  # A response that was cut is asked for again.
    if unfinished is None:
        return Due(steps_done + 1, len(state.messages))
    return Resuming(steps_done, unfinished)


def on_subscribed(phase: Phase, state: RunState, requests: Requests) -> tuple[Phase, ev.Event]:
    """The stages have subscribed. Give the next phase, and the event that they get first."""
    if isinstance(phase, Resuming):
        return Resumed(phase.number, type(phase.event)), phase.event
    request, number = requests.next(), max(phase.number, 1)
    return Proposed(number, phase.message_count, request), ev.StepRequest(number, request, state.usage)


def on_event(phase: Phase, event: ev.Event, state: RunState, requests: Requests) -> tuple[Phase, Action, ev.Event]:
    """An event has come out of the stages, and `state` does not have it yet.

    Give the next phase, what to do, and the event to do it with. One that cannot be honoured raises `OptionsError`.
    """
    kind = type(event)
    if kind in ev.REPORT_EVENTS:
        return phase, "emit", event
    if state.stopped is not None:  # An inner stage is going on as if nothing had happened.
        return phase, "drop" if kind is ev.Feedback else "drop and end run", event
    if type(phase) is Resumed and kind is phase.skip:
        return replace(phase, skip=None), "drop", event
    if type(event) is ev.StepRequest:
        if type(phase) is not Proposed:
            raise OptionsError(_SENT_TWICE)
        return Sent(phase.number, len(state.messages)), "emit and send", _as_sent(event, phase, requests)
    if kind is ev.Stopped:
        return phase, "emit and end run" if state.response or state.batch else "emit and end step", event
    if type(event) is ev.Compacted and not _replaces_the_history(event, state, requests):
        raise OptionsError(_UNDONE)
    if type(phase) is Proposed and (kind is ev.Feedback or kind is ev.Compacted):
        return replace(phase, is_stale=True), "emit", event
    grammar.check_from_stages(event, state)
    return phase, "emit", event


def on_completed(phase: Phase, state: RunState) -> Due | GolatoError | None:
    """The stages have ended a step. Give the next step, the error that fails the run, or `None` if the run is over."""
    if state.failed or state.stopped is not None:
        return None
    if state.response or state.batch or isinstance(phase, Resuming):
        return StreamClosedBeforeTerminal(_UNFINISHED)
    has_added = len(state.messages) > phase.message_count
    if isinstance(phase, Due | Proposed) and not has_added:
        return StreamClosedBeforeTerminal(_UNSENT)
    if has_added and _needs_a_response(state):
        return Due(phase.number + 1, len(state.messages))
    return StreamClosedBeforeTerminal(_UNFINISHED) if state.awaits_response else None


def _needs_a_response(state: RunState) -> bool:
    """Whether the run's messages end on tool results, on `Feedback`, or on a response that the provider paused."""
    last = state.messages[-1]
    return not isinstance(last, AssistantMessage) or last.stop_reason == "pause"


def _as_sent(event: ev.StepRequest, proposed: Proposed, requests: Requests) -> ev.StepRequest:
    """Unless a stage chose the messages, send the history as it is now, with any `Feedback` that has come since."""
    request = event.request
    if request is not proposed.request:
        request = with_originals(request, proposed.request)
    if proposed.is_stale and request.messages == proposed.request.messages:
        request = replace(request, messages=requests.messages())
    return event if request is event.request else replace(event, request=request)


def _replaces_the_history(event: ev.Compacted, state: RunState, requests: Requests) -> bool:
    return event.replaces is None or tuple(event.replaces) in (requests.messages(), tuple(state.history))
