"""One request to one model, made by a flow."""

from collections.abc import Callable
from typing import Any

from reactivex.disposable import SingleAssignmentDisposable

from golato_rx.operators.progress import Holding, Progress, Unseen, unseen_in
from golato_rx.providers.model import Model, name_of
from golato_rx.reactive.leftovers import dispose_and_collect, leave
from golato_rx.reactive.link import Link
from golato_rx.values.errors import Aborted, ModelError, StreamClosedBeforeTerminal
from golato_rx.values.events import AttemptDiscarded, Failed, StepComplete, StepEvent, StepStart
from golato_rx.values.request import Request

_BOUNDARIES = frozenset({StepStart, AttemptDiscarded, StepComplete, Failed})


class Attempt:
    """Gives its events to `on_held` until the flow sets `is_shown`, and from then on straight to the flow's observer.

    `Failed` is never passed on: `on_end` gets it, or `None` for a response that ended well.
    """

    def __init__(
        self,
        flow: Link[Any, StepEvent],
        model: Model,
        on_held: Callable[["Attempt", StepEvent], None],
        on_end: Callable[["Attempt", Failed | None], None],
    ) -> None:
        self.is_shown = False
        self.start: StepStart | None = None
        self.complete: StepComplete | None = None
        self._flow = flow
        self._model = model
        self._on_held = on_held
        self._on_end = on_end
        self._progress = Progress()
        self._subscription = SingleAssignmentDisposable()

    @property
    def name(self) -> str | None:
        return self.start.model if self.start else name_of(self._model)

    def send(self, request: Request) -> None:
        flow = self._flow
        self._subscription.disposable = self._model(request).subscribe(
            self._on_next,
            lambda error: flow.guard(self._on_error, error),
            lambda: flow.guard(self._on_completed),
            scheduler=flow.scheduler,
        )

    def _on_next(self, event: StepEvent) -> None:
        self._progress.add(event)
        if self.is_shown and type(event) not in _BOUNDARIES:
            return self._flow.emit(event)
        if isinstance(event, Failed):
            return None
        if isinstance(event, StepComplete):
            self.complete = event
        elif isinstance(event, StepStart):
            self.start = event
        elif isinstance(event, AttemptDiscarded):
            self.start, self.is_shown = None, False  # A flow inside begins again.
        return self._flow.emit(event) if self.is_shown else self._on_held(self, event)

    def _on_error(self, error: Exception) -> None:
        failed = self._progress.failed
        if failed is not None and failed.error is error:
            self._on_end(self, failed)
        elif isinstance(error, ModelError | Aborted):
            self._on_end(self, self._progress.failure(error))
        else:
            self._flow.observer.on_error(error)

    def _on_completed(self) -> None:
        failed = self._progress.failed
        if failed is None and self.complete is None:
            failed = self._progress.failure(StreamClosedBeforeTerminal("the response ended without a finish signal"))
        self._on_end(self, failed)

    def abandon(self) -> tuple[Unseen, ...]:
        """Dispose, and say which requests were in flight: this one, or those of the flow that the model is."""
        notes = dispose_and_collect(self._subscription)
        leave(*[note for note in notes if not isinstance(note, Holding)])
        if self.start is not None:
            usage = (self.complete.usage or self.complete.message.usage) if self.complete else self._progress.usage
            return (Unseen(self.name, usage, self.start),)
        inner = unseen_in(notes)
        return (Unseen(self.name),) if inner is None else inner
