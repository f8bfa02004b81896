"""`dump_events` and `load_events`, the operators around `EventDumper` and `EventLoader`.

A loaded stream that ends on `Failed` fails with that error, and any other completes. So a stream that did otherwise is
given a last item of the type `end`.
"""

from collections.abc import Callable, Sequence

from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase

from golato_rx.readers.stored.dump import EventDumper, EventLoader
from golato_rx.state.one_run import OverlapCheck
from golato_rx.values.errors import GolatoError, ParseError
from golato_rx.values.events import Event, Failed, Nested, Spent
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import Message, as_messages


def dump_events(*, history: Sequence[Message] = ()) -> Callable[[Observable[Event]], Observable[Json]]:
    """Turn the events of a run, a step or a model into JSON data, an object for each. A failed run's dump completes.

    The data holds the prompt, and grows in line with the run. Messages in `history` are referred to and not written,
    so `load_events` must be given the same ones.
    """
    known = as_messages(history)

    def operator(events: Observable[Event]) -> Observable[Json]:
        def subscribe(observer: ObserverBase[Json], scheduler: SchedulerBase | None) -> DisposableBase:
            dump = _Dump(observer, known)
            return events.subscribe(dump.on_next, dump.end, dump.end, scheduler=scheduler)

        return Observable(subscribe)

    return operator


def load_events(*, history: Sequence[Message] = ()) -> Callable[[Observable[Json]], Observable[Event]]:
    """Turn what `dump_events` gave back into events. A failed run fails again, and bad data is a `ParseError`.

    In a `StepRequest`, tools load as `ToolDefinition`s and the output type as its JSON Schema.
    """
    known = as_messages(history)

    def operator(items: Observable[Json]) -> Observable[Event]:
        def subscribe(observer: ObserverBase[Event], scheduler: SchedulerBase | None) -> DisposableBase:
            load = _Load(observer, known)
            return items.subscribe(load.on_next, observer.on_error, load.on_completed, scheduler=scheduler)

        return Observable(subscribe)

    return operator


def _error_after(event: Event, before: GolatoError | None) -> GolatoError | None:
    """The error with which a stream would end after this event. A `Spent` or a `Nested` may come anywhere."""
    return event.error if isinstance(event, Failed) else before if isinstance(event, Spent | Nested) else None


class _Dump:
    def __init__(self, observer: ObserverBase[Json], history: tuple[Message, ...]) -> None:
        self._observer = observer
        self._dumper = EventDumper(history)
        self._overlap = OverlapCheck()
        self._error: GolatoError | None = None

    def on_next(self, event: Event) -> None:
        try:
            self._overlap.add(event)
            item = self._dumper.dump(event)
        except Exception as error:
            return self._observer.on_error(error)
        self._error = _error_after(event, self._error)
        return self._observer.on_next(item)

    def end(self, error: Exception | None = None) -> None:
        if not isinstance(error, GolatoError | None):
            return self._observer.on_error(error)  # A bug is no outcome of the run.
        if error is not self._error:
            self._observer.on_next(self._dumper.dump_end(error))
        return self._observer.on_completed()


class _Load:
    def __init__(self, observer: ObserverBase[Event], history: tuple[Message, ...]) -> None:
        self._observer = observer
        self._loader = EventLoader(history)
        self._error: GolatoError | None = None

    def on_next(self, item: Json) -> None:
        try:
            if isinstance(item, dict) and item.get("type") == "end":
                self._error = self._loader.load_end(item)
                return None
            event = self._loader.load(item)
        except ParseError as error:
            return self._observer.on_error(error)
        self._error = _error_after(event, self._error)
        return self._observer.on_next(event)

    def on_completed(self) -> None:
        if self._error is None:
            self._observer.on_completed()
        else:
            self._observer.on_error(self._error)
