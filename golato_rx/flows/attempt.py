"""One request to one model, made by a flow that may not want to show it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from golato_rx.flows.flow import models_in, name_of
from golato_rx.models.model import Model, NamedModel
from golato_rx.reactive.bridge import link_to_call
from golato_rx.reactive.link import Link, ignore
from golato_rx.state.guard import Guard
from golato_rx.state.run_state import RunState
from golato_rx.values.errors import GolatoError
from golato_rx.values.events import (
    PART_EVENTS,
    REPORT_EVENTS,
    AttemptDiscarded,
    Failed,
    StepComplete,
    StepEvent,
    StepStart,
)
from golato_rx.values.messages import AssistantMessage
from golato_rx.values.request import Request

_NOTHING: frozenset[type] = frozenset()


class Attempt(Guard[StepEvent]):
    """Gives its events to `on_held` until `show` is called, and from then on straight to the flow's observer.

    Reports always go straight there. `Failed` never does: `on_end` gets it, or `None` for a response that ended well.
    Such a response needs no fold, so `state` is there only after `fold`.
    """

    __slots__ = ("_passing",)
    stays_on_loop = True

    start: StepStart | None = None
    is_shown = False
    _failed: Failed | None = None
    _stated: AssistantMessage | None = None  # The partial message in the model's own `Failed`.

    def __init__(
        self,
        model: Model,
        request: Request,
        on_held: Callable[["Attempt", StepEvent], None],
        on_end: Callable[["Attempt", Failed | None], None],
    ) -> None:
        Link.__init__(self)
        self._passing = _NOTHING  # The events that now go straight on, and are never folded.
        self._unfolded: list[StepEvent] | None = []
        self._model = model
        self._request = request
        self._on_held = on_held
        self._on_outcome = on_end

    def send_for(self, flow: Link[Any, StepEvent]) -> None:
        self._pass_on = flow.emit
        self.attach(self._hold, flow.report, flow.scheduler)  # It ends by itself only with an exception.
        if flow.disposed:  # By another thread, which may not have seen this attempt.
            self.dispose()

    def begin(self) -> None:
        self.join(link_to_call(self._model, self._request))

    def show(self) -> None:
        self.is_shown, self.emit, self._passing = True, self._pass_on, PART_EVENTS

    def fold(self) -> RunState:
        if self._unfolded is not None:
            self.state, self._unfolded = RunState(self._unfolded), None
        return self.state

    def give_up(self, error: GolatoError, failed: Failed | None = None) -> list[AttemptDiscarded]:
        """Dispose, and say so for each request in flight: this one, or those of the flow that the model is."""
        self.dispose()
        discards = self.fold().discards(error, failed.message if failed else None)
        if discards or not (failed or self._may_be_silent):
            return discards
        return [AttemptDiscarded(name_of(self._model), error)]

    @property
    def _may_be_silent(self) -> bool:
        """A hand-written model need not announce its request."""
        return not self.state.ledger.entries and not all(
            isinstance(each, NamedModel) for each in models_in(self._model)
        )

    def on_next(self, event: Any, /) -> None:
        if type(event) in self._passing:
            return self.emit(event)
        if type(event) is Failed:
            self._stated, self._passing = event.message, _NOTHING
            self.fold()
        return super().on_next(event) if self._unfolded is None else self.accept(event)

    def on_error(self, error: Exception) -> None:
        self.fold()
        super().on_error(error)

    def on_completed(self) -> None:
        if self._unfolded and type(self._unfolded[-1]) is StepComplete:
            return self._on_outcome(self, None)
        self.fold()
        return super().on_completed()

    def accept(self, event: Any) -> None:
        kind = type(event)
        if kind is Failed:
            # Not folded, so that the state still says what was in flight. Of what was shown, whoever is downstream
            # has every delta, and so can make the partial message that a hand-written model left out.
            self._failed = replace(event, message=self._stated) if self.is_shown else event
            return
        if self._unfolded is None:
            self.state.add(event)
        else:
            self._unfolded.append(event)
        if kind in REPORT_EVENTS:
            self._pass_on(event)
            return
        if kind is StepStart:
            self.start = event
        elif kind is AttemptDiscarded and not self.disposed:  # A flow inside begins again.
            self.start, self.is_shown, self.emit, self._passing = None, False, self._hold, _NOTHING
        self.emit(event)

    def ended(self, error: Exception | None) -> None:
        if error is None or (self._failed is not None and self._failed.error is error):
            self._on_outcome(self, self._failed)
        else:
            self.fail(error)

    def _hold(self, event: StepEvent) -> None:
        self._on_held(self, event)

    def release(self) -> None:
        super().release()
        self._on_held = self._on_outcome = self._pass_on = ignore
