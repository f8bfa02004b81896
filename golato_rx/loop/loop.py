"""The one loop: steps in a row, each wrapped by the same stages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from reactivex import Observable

from golato_rx.loop import opening
from golato_rx.loop.edits import Edits
from golato_rx.loop.offered import with_calls_marked
from golato_rx.loop.requests import Requests, with_originals
from golato_rx.loop.step import ForToolSteps, Preparing, SkipsDeltas, Step, preparing
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import link_to_call
from golato_rx.reactive.link import Link, inside_stock_subscribe, linked
from golato_rx.state.guard import Guard
from golato_rx.values import events as ev
from golato_rx.values.checks import as_tuple, check_callable, check_model, require
from golato_rx.values.decisions import Approval
from golato_rx.values.errors import OptionsError, StreamClosedBeforeTerminal
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request

Stage: TypeAlias = Callable[[Observable[ev.Event]], Observable[ev.Event]]

_ACTED_ON = frozenset({ev.StepRequest, ev.Feedback, ev.Compacted, ev.Stopped})
_OF_NO_USE_TO_OUR_STAGES = ev.PART_EVENTS | ev.REPORT_EVENTS | {ev.StepStart}
_UNSENT = (
    "a stage ended its step before the request was sent. To end a run, emit Stopped. To share a step, use "
    "ops.publish(mapper), since ops.share() serves only one"
)


def loop(
    model: Model,
    request: Request,
    *stages: Stage,
    approvals: Mapping[str, Approval] | None = None,
    resume: Sequence[ev.Event] = (),
) -> Observable[ev.Event]:
    """Send `request`, and go on while a step ends with tool results, `Feedback` or a pause, and no `Stopped`.

    Each stage is applied once a run and subscribed to once a step. With `approvals`, a history whose last calls are
    unanswered starts with their batch. `resume` is a run's events so far, from its `RunStart`: they stand for the
    request's messages, are emitted again, and the run goes on from there.
    """
    check_model(model)
    require(isinstance(request, Request), "request", "a gx.Request", request)
    for stage in stages:
        check_callable("a stage", stage)
    start, *past = as_tuple("resume", resume) or (ev.RunStart(tuple(request.messages)),)
    if not isinstance(start, ev.RunStart):
        raise OptionsError(f"resume must be a run's events from its RunStart on, but begins with {start!r}")
    if approvals is not None:
        opening.check_approvals(approvals, start)
    decisions = None if approvals is None else dict(approvals)
    return linked(Loop, model, request, stages, decisions, start, tuple(past))


class Loop(Guard[ev.Event]):
    """Stands at both ends of the stages. It offers them a `StepRequest`, and sends the one that comes out."""

    __slots__ = ("_edits",)  # Each delta reads it.
    stays_on_loop = emits_its_fold = True

    _number = 0
    _step: Step | None = None
    _proposed: Request | None = None  # While the stages have it.
    _sent: Request | None = None  # In this step.
    _history_changed = False  # Since the request was proposed, or since it was sent.
    _opening: ev.Event | None = None  # What the next step is, in place of a request.
    _replayed: type | None = None  # The class of that event, if consumers have had it already.
    _is_announced = False
    _preparing: Preparing | None = None

    def __init__(
        self,
        model: Model,
        request: Request,
        stages: Sequence[Stage],
        approvals: Mapping[str, Approval] | None,
        start: ev.RunStart,
        past: Sequence[ev.Event],
    ) -> None:
        super().__init__(None)
        self._model = model
        self._edits: Edits | None = None  # Set if any stage is not ours.
        self._requests = Requests(request, self.state)
        self._past = past
        self._announced: set[str] = set()  # Attempts that have marked their own calls.
        self._start, self._opening = (start, None) if past else opening.new_run(start, approvals)
        self._stages = stages
        may_wait = len(stages) == 1 and type(stages[0]) is ForToolSteps
        self._steps = None if may_wait else self._apply_stages()

    def _apply_stages(self) -> Observable[ev.Event]:
        steps: Observable[ev.Event] = SkipsDeltas(Step, (self._propose,))
        for stage in self._stages:
            steps = stage(steps)
            require(isinstance(steps, Observable), "what a stage returns", "an observable", steps)
        return steps

    def begin(self) -> None:
        if not inside_stock_subscribe():
            self._open()
        elif self.scheduler is None:
            self.when_subscribed(self._open)
        else:
            self.waker(self._open)()  # Behind `publish`, a stock `merge` subscribes only on the scheduler's next turn.

    def _open(self) -> None:
        state = self.state
        super().accept(self._start)
        if self._past:
            for event in self._past:
                super().accept(event)
            if state.failed or state.stopped is not None:
                return super().ended(state.failed.error if state.failed else None)
            for event in opening.giving_up(state, self._requests.first.tools):
                super().accept(event)
            self._opening = opening.unfinished_step(state, [self._start, *self._past])
            self._replayed = type(self._opening) if self._opening else None
            self._number = max(state.step - state.awaits_response, 0)  # A response that was cut is asked for again.
        return self._next_step()

    def _next_step(self) -> None:
        if self.disposed:
            return None
        self._length_before = -1 if self._opening else len(self.state.messages)
        self._number += self._opening is None
        self._sent = None
        if self._steps is None and self._number == 1 and self._opening is None:
            return self._send(self._proposal())
        self._steps = self._steps or self._apply_stages()
        if type(self._steps) is SkipsDeltas:
            return self.follow(self._steps)
        edits = self._edits = Edits(self.report)
        self._preparing = self._preparing or Preparing()
        return self._while_preparing(self.follow, self._steps, lambda event: self.on_next(edits.after(event)))

    def _while_preparing(self, action: Callable[..., None], *args: object) -> None:
        token = preparing.set(self._preparing)
        try:
            action(*args)
        finally:
            preparing.reset(token)

    def _propose(self, step: Step) -> None:
        """The stages have subscribed. One that catches a failure may do so again, and the step is then sent again."""
        if self._step is not None and not self._step.disposed:
            raise OptionsError("a stage subscribes to its step twice at once: share it with ops.publish")
        self._step = step
        if self._edits is None:
            return self._begin_step(step)
        if self.scheduler is None:
            return step.when_subscribed(lambda: self._begin_step(step))
        return step.after(0, lambda: self._begin_step(step))  # A turn later, for the same reason as in `begin`.

    def _begin_step(self, step: Step) -> None:
        first, self._opening = self._opening, None
        if first is not None:
            step.emit(first)
            return step.complete()
        proposal = self._proposal()
        if self._preparing is None:
            return step.emit(proposal)
        step.limit_hold(self._preparing, self.report)
        return self._while_preparing(step.emit, proposal)

    def _proposal(self) -> ev.StepRequest:
        self._proposed, self._history_changed = self._requests.next(), False
        return ev.StepRequest(self._number or 1, self._proposed, self.state.usage)

    def accept(self, event: Any) -> None:
        state, kind = self.state, type(event)
        if state.stopped is not None and kind is not ev.Spent:
            if kind is not ev.Feedback:  # An inner stage is going on as if nothing had happened.
                self.complete()
        elif kind in _ACTED_ON:
            self.run_safely(self._act_on, event)
        elif kind is self._replayed:
            self._replayed = None
        else:
            state.add(event)
            self.emit(event)

    def _act_on(self, event: ev.Event) -> None:
        state, step = self.state, self._step
        if isinstance(event, ev.StepRequest):
            return self._send(event)
        if isinstance(event, ev.Compacted) and not self._saw_the_history(event):
            raise OptionsError(
                "Compacted would undo an earlier stage's edit of the messages, or make it last: compact before editing"
            )
        was_under_way, self._history_changed = state.draft or state.batch, True
        super().accept(event)
        if isinstance(event, ev.Stopped):  # Otherwise the stages end by themselves, and may still report a `Spent`.
            (self if was_under_way or step is None else step).complete()
        return None

    def _saw_the_history(self, event: ev.Compacted) -> bool:
        return event.replaces is None or tuple(event.replaces) in (self._requests.messages(), tuple(self.state.history))

    def _send(self, event: ev.StepRequest) -> None:
        step, proposed, self._proposed = self._step or self, self._proposed, None
        if proposed is not None and (self._history_changed or event.request is not proposed):
            request = with_originals(event.request, proposed)
            if self._history_changed and request.messages == proposed.messages:
                request = replace(request, messages=self._requests.messages())
            event = replace(event, request=request)
        super().accept(event)
        if proposed is not None and not self.disposed:
            self._sent, self._history_changed = event.request, False
            step.cancel_timer()
            step.run_safely(self._call_model, step, event.request)

    def _call_model(self, step: Link[Any, ev.Event], request: Request) -> None:
        step.join(link_to_call(self._model, request), self._from_model)

    def _from_model(self, event: Any) -> None:
        state, kind = self.state, type(event)
        if kind is state.delta_type and self._edits is None:
            state.deltas.append(event.delta)
            return self.emit(event)
        if kind is ev.AttemptStart:
            self._announced.add(event.id)
            self._requests.model_forces_a_tool |= event.info.options.forces_a_tool
        elif kind is ev.StepStart:
            self._is_announced = event.id in self._announced
        elif kind is ev.RunStart:
            self.report(OptionsError("a model gives one response, but this one gave a run: use gx.as_tool, or a stage"))
        elif not self._is_announced and self._sent is not None:
            event = with_calls_marked(event, self._sent)
        if self._edits is not None:
            self._edits.before(event)
        elif kind in _OF_NO_USE_TO_OUR_STAGES:
            if self._failure is not None or state.stopped is not None:
                return self.on_next(event)
            state.add(event)
            return self.emit(event)
        return self._step.emit(event) if self._step else self.on_next(event)

    def on_completed(self) -> None:
        state = self.state
        if self._failure or state.stopped is not None or state.draft or state.batch:
            super().on_completed()
        elif self._sent is None and len(state.messages) == self._length_before:
            self._close(StreamClosedBeforeTerminal(_UNSENT))
        elif self._sent is not None and self._history_changed and self._wants_another_step():
            self.ended(None)  # Also where a stage has caught a failure, and answered it with `Feedback`.
        else:
            super().on_completed()

    def ended(self, error: Exception | None) -> None:
        state = self.state
        if error is not None or state.stopped is not None or state.failed:
            return super().ended(error)
        if self._steps is None and state.final is not None and state.final.tool_calls:
            # The stages were skipped, and now get the response as they do in a run that resumes on it.
            self._opening, self._replayed = ev.StepComplete(state.final), ev.StepComplete
        elif not self._wants_another_step():
            return super().ended(None)
        return self.when_subscribed(self._next_step)

    def _wants_another_step(self) -> bool:
        state = self.state
        if state.stopped is not None or state.failed or len(state.messages) <= max(self._length_before, 0):
            return False
        last = state.messages[-1]
        return not isinstance(last, AssistantMessage) or last.stop_reason == "pause"

    def release(self) -> None:
        super().release()
        # They point back at this loop, and the cycle would keep its history alive.
        self._steps = self._step = self._edits = None
