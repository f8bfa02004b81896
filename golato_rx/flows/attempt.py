"""One request to one model, made by a flow that may not want to show it."""

from collections.abc import Callable
from typing import Any

from golato_rx.flows.flow import TRANSPARENT, flows_in, models_in, name_of
from golato_rx.models.model import Model, NamedModel
from golato_rx.reactive.bridge import link_to_call
from golato_rx.reactive.link import Link, ignore
from golato_rx.state.guard import Guard
from golato_rx.values.errors import GolatoError, ParseError
from golato_rx.values.events import REPORT_EVENTS, AttemptDiscarded, Failed, Nested, StepEvent, StepStart
from golato_rx.values.request import Request


class Attempt(Guard[StepEvent]):
    """A request whose events go to `on_held` until `show` is called, and from then on to the flow's observer.

    Reports always go to the observer at once. `Failed` never does: `on_end` gets it, or `None` if all went well.
    """

    stays_on_loop = True

    start: StepStart | None = None
    is_shown = False
    _failed: Failed | None = None

    def __init__(
        self,
        model: Model,
        request: Request,
        on_held: Callable[["Attempt", StepEvent], None],
        on_end: Callable[["Attempt", Failed | None], None],
    ) -> None:
        super().__init__(None)
        self._model = model
        self._request = request
        self._on_held = on_held
        self._on_outcome = on_end

    def send_for(self, flow: Link[Any, StepEvent]) -> None:
        """Send the request on behalf of `flow`, whose observer and scheduler it uses."""
        self._pass_on = flow.emit
        self.attach(self._hold, flow.report, flow.scheduler)  # It ends by itself only with an exception.
        if flow.disposed:  # Another thread did that, and may not have seen this attempt.
            self.dispose()

    def begin(self) -> None:
        self.join(link_to_call(self._model, self._request))

    def show(self) -> None:
        self.is_shown, self.emit = True, self._pass_on

    def give_up(self, error: GolatoError, failed: Failed | None = None) -> list[AttemptDiscarded | Nested]:
        """Dispose the attempt, and give the events that end its inner runs and each of its requests in flight."""
        self.dispose()
        error = failed.own_error if failed else error
        discards = self.state.discards(error, failed.message if failed else None)
        if not discards and (failed or self._may_be_silent):
            discards = [AttemptDiscarded(self._label, error)]
        return [*self.state.closing_inner_runs(error), *discards]

    @property
    def _label(self) -> str | None:
        """The model to name for a failure before any request. What a user's flow raised is no error of its model."""
        is_plain = all(each.version == TRANSPARENT for each in flows_in(self._model))
        return name_of(self._model) if is_plain else None

    @property
    def _may_be_silent(self) -> bool:
        """Whether a request may be in flight unannounced, as that of a hand-written model can be."""
        return not self.state.ledger.entries and not all(
            isinstance(each, NamedModel) for each in models_in(self._model)
        )

    def on_error(self, error: Exception) -> None:
        if isinstance(error, ParseError) and self._failure is None:  # An operator inside a flow raised it.
            self.on_next(Failed(error))
        super().on_error(error)

    def accept(self, event: Any) -> None:
        kind = type(event)
        if kind is Failed:
            self._failed = event  # It is not folded, so that the state still says what was in flight.
            return
        self.state.add(event)
        if kind in REPORT_EVENTS:
            self._pass_on(event)
            return
        if kind is StepStart:
            self.start = event
        elif kind is AttemptDiscarded and not self.disposed:  # A flow inside begins again.
            self.start, self.is_shown, self.emit = None, False, self._hold
        self.emit(event)

    def accept_inner(self, event: Any) -> None:
        self.state.inner_runs.add(event)
        self._pass_on(event)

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
