"""The order in which events may come. Reports are left out, since they may come anywhere.

    response = (given_up)* (shown StepComplete | shown Failed)
    given_up = shown (AttemptDiscarded | Failed)
    shown    = [StepStart] part*

A model gives one `response`. A `Failed` that more events follow is one that a stock `catch` has caught.
"""

from enum import StrEnum

from golato_rx.state.run_state import RunState
from golato_rx.values import events as ev
from golato_rx.values.errors import OptionsError
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.waiting import open_batch

_GAVE_A_RUN = "gave a run: use gx.as_tool or gx.delegate, or pipe the run through gx.nested"


class Response(StrEnum):
    """How far a model's response has got. Each value completes the error's sentence."""

    NOT_BEGUN = "before its response"
    UNDER_WAY = "in the middle of its response"
    COMPLETE = "after StepComplete"


_WHILE_OPEN: dict[type, Response] = {
    **dict.fromkeys(ev.PART_EVENTS, Response.UNDER_WAY),
    ev.AttemptDiscarded: Response.NOT_BEGUN,
    ev.Failed: Response.NOT_BEGUN,
    ev.StepComplete: Response.COMPLETE,
}
TRANSITIONS: dict[Response, dict[type, Response]] = {
    Response.NOT_BEGUN: {**_WHILE_OPEN, ev.StepStart: Response.UNDER_WAY},
    Response.UNDER_WAY: _WHILE_OPEN,
    Response.COMPLETE: {ev.Failed: Response.COMPLETE},  # A flow may still fail after its model has answered.
}


def after(response: Response, event: ev.Event) -> Response:
    """Give the state of a model's response after `event`, or raise `OptionsError` if that may not come now."""
    kind = type(event)
    if (following := TRANSITIONS[response].get(kind)) is not None:
        return following
    if kind in ev.REPORT_EVENTS:
        return response
    fault = _GAVE_A_RUN if kind is ev.RunStart else f"gave a {kind.__name__} {response.value}"
    raise OptionsError(f"a model gives one response, but this one {fault}")


def check_from_stages(event: ev.Event, state: RunState) -> None:
    """Raise `OptionsError` if an event that has come out of the stages would leave the run's history in disorder."""
    kind = type(event)
    if kind in ev.PART_EVENTS or kind is ev.StepComplete:
        fits = _may_be_answered(state)
    elif kind is ev.StepStart:
        fits = state.response is None and _may_be_answered(state)
    elif kind is ev.ToolResultsStart:
        fits = state.batch is None and open_batch(state.history) is not None
    elif kind is ev.ToolResultsComplete:
        fits = open_batch(state.history) is not None
    elif kind is ev.RunStart:
        raise OptionsError(f"a stage wraps one step, but this one {_GAVE_A_RUN}")
    else:
        return
    if not fits:
        raise OptionsError(f"a model or a stage gave a {kind.__name__} out of turn: a step has one response and batch")


def _may_be_answered(state: RunState) -> bool:
    return state.awaits_response or not isinstance(state.history[-1], AssistantMessage)
