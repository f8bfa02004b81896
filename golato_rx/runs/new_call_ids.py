"""Giving an inner run's calls ids of our own.

A decision names its call by id, at any depth. But a provider's ids are unique only within one conversation, and some
servers begin each with `call_0`.
"""

from reactivex import Observable

from golato_rx.flows.flow import TRANSPARENT, Flow
from golato_rx.models.model import Model
from golato_rx.reactive.bridge import deferred
from golato_rx.reactive.link import Link, linked
from golato_rx.values import events as ev
from golato_rx.values.call_ids import NewCallIds
from golato_rx.values.request import Request


def with_new_call_ids(model: Model) -> Model:
    """Give a model whose calls have random ids, and that is otherwise `model`."""

    def respond(request: Request) -> Observable[ev.StepEvent]:
        return linked(_Renaming, deferred(model, request)) if request.tools else model(request)

    return Flow(respond, (model,), TRANSPARENT)


class _Renaming(Link[ev.StepEvent, ev.StepEvent]):
    def __init__(self, events: Observable[ev.StepEvent]) -> None:
        super().__init__(events)
        self._new_ids = NewCallIds()

    def on_next(self, event: ev.StepEvent, /) -> None:
        self.emit(self._new_ids.put_in(event))
