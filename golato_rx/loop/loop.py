"""The one loop: steps in a row, each wrapped by the same stages. `machine.py` decides, and this file carries it out."""

from collections.abc import Mapping, Sequence
from typing import Any

from reactivex import Observable

from golato_rx.loop import machine, opening
from golato_rx.loop.machine import Due, Phase
from golato_rx.loop.requests import Requests
from golato_rx.loop.response_check import ResponseCheck
from golato_rx.loop.stage_context import StageContext
from golato_rx.loop.stages import apply_stages
from golato_rx.loop.step import Stage as Stage
from golato_rx.loop.step import StepSource
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import link_to_call
from golato_rx.reactive.link import Linked, inside_stock_subscribe, linked
from golato_rx.state import as_written
from golato_rx.state.guard import Guard
from golato_rx.values import events as ev
from golato_rx.values.checks import as_tuple, check_callable, check_model, require
from golato_rx.values.decisions import Approval
from golato_rx.values.errors import OptionsError
from golato_rx.values.request import Request
from golato_rx.values.waiting import check_decisions


def loop(
    model: Model,
    request: Request,
    *stages: Stage,
    approvals: Mapping[str, Approval] | None = None,
    resume: Sequence[ev.Event] = (),
) -> Observable[ev.Event]:
    """Run steps from `request` on, until the model has answered or a stage emits `Stopped`.

    Another step follows one that ends with tool results, `Feedback` or a provider's pause. Each stage is applied once
    for the run, and subscribed to once for each step. With `approvals`, the run begins with the calls that wait at the
    end of the history. `resume` is an earlier run's events, from its `RunStart`. They replace the request's messages
    and are emitted again, and the run goes on from there.
    """
    check_model(model)
    require(isinstance(request, Request), "request", "a gx.Request", request)
    for stage in stages:
        check_callable("a stage", stage)
    start, *past = as_tuple("resume", resume) or (ev.RunStart(tuple(request.messages)),)
    if not isinstance(start, ev.RunStart):
        raise OptionsError(f"resume must be a run's events from its RunStart on, but begins with {start!r}")
    if approvals is not None:
        check_decisions(approvals, start.history)
    decisions = None if approvals is None else dict(approvals)

    def new_run() -> Loop:
        return Loop(model, request, stages, [start, *past] if past else opening.first_events(start, decisions))

    return linked(new_run)


class Loop(Guard[ev.Event]):
    """One run of the loop. It stands at both ends of the stages: `_offer` feeds them, and `accept` takes their output.

    Only the phase, the current step's source and the fold in `state` change.
    """

    stays_on_loop = True

    _phase: Phase
    _source_of_step: StepSource | None = None

    def __init__(self, model: Model, request: Request, stages: Sequence[Stage], first: Sequence[ev.Event]) -> None:
        super().__init__(None)
        self._model, self._first_events = model, first
        self._requests, self._context = Requests(request, self.state), StageContext()
        source: Linked[ev.Event] = Linked(StepSource, (self._offer,))
        self._step, self._are_stages_built_in = apply_stages(source, stages, self._context, self._requests)

    def begin(self) -> None:
        if not inside_stock_subscribe():
            self._open()
        elif self.scheduler is None:
            self.when_subscribed(self._open)
        else:
            self.waker(self._open)()  # Behind `publish`, a stock `merge` subscribes only on the scheduler's next turn.

    def _open(self) -> None:
        """Emit `RunStart` and any stored events or decisions, and begin the first step."""
        state, events = self.state, self._first_events
        for event in events:
            super().accept(event)
        if state.failed or state.stopped is not None:
            return self.end(state.failed.error if state.failed else None)
        if len(events) == 1:  # With only its `RunStart`, a run has nothing under way.
            return self._begin_step(machine.on_opened(state, None))
        runs = self._context.unfinished_runs = opening.unfinished_runs(state, events)
        for event in opening.giving_up(state, self._requests.first.tools, runs):
            super().accept(event)
        return self._begin_step(machine.on_opened(state, opening.unfinished_step(state, events)))

    def _begin_step(self, phase: Phase) -> None:
        if not self.disposed:
            self._phase = phase
            self.follow(self._step)

    def _offer(self, source: StepSource) -> None:
        """Give the stages their first event, now that they have subscribed to `source`."""
        if self._source_of_step is not None and not self._source_of_step.disposed:
            raise OptionsError("a stage subscribes to its step twice at once: share it with ops.publish")
        self._source_of_step = source
        self._phase, event = machine.on_subscribed(self._phase, self.state, self._requests)
        source.emit(event)
        if type(event) is not ev.StepRequest:
            source.complete()

    def accept(self, event: Any) -> None:
        """Act on an event that has come out of the stages."""
        try:
            self._phase, action, event = machine.on_event(self._phase, event, self.state, self._requests)
        except OptionsError as error:
            return self.report(error)
        if action not in ("drop", "drop and end run"):
            self.state.add(event)
            self.emit(event)
        if action in ("emit", "drop"):
            return None
        source = self._source_of_step
        if action == "emit and send":
            return self.run_safely(self._send, source, event.request)
        return source.complete() if action == "emit and end step" and source is not None else self.complete()

    def _send(self, source: StepSource, request: Request) -> None:
        """Call the model, and pass its events into the stages."""
        check, are_stages_built_in = ResponseCheck(request, self._requests), self._are_stages_built_in

        def from_model(event: Any) -> None:
            kind = type(event)
            if kind in ev.DELTA_EVENTS:
                check.deltas[kind].append(event.delta)
                if are_stages_built_in:  # The one shortcut: the built-in stages have no use for deltas.
                    return self.on_next(event)
            elif kind is ev.Nested and are_stages_built_in:  # Nor have they for inner runs.
                return self.accept_inner(event)
            try:
                event = check.checked(event)
            except OptionsError as error:
                return self.report(error)
            return source.emit(event)

        token = as_written.responses.set(check.as_written)
        try:
            source.run_safely(lambda: source.join(link_to_call(self._model, request), from_model))
        finally:
            as_written.responses.reset(token)

    def on_completed(self) -> None:
        """Begin the next step or end the run, now that the stages have ended this step."""
        self._accept_failure()
        outcome = machine.on_completed(self._phase, self.state)
        if isinstance(outcome, Due):
            self.when_subscribed(lambda: self._begin_step(outcome))
        elif outcome is None:
            self.complete()
        else:
            self._close(outcome)

    def release(self) -> None:
        super().release()
        # They point back at this loop, and the cycle would keep its history alive.
        del self._step
        self._source_of_step = None
