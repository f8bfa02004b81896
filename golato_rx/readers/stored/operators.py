"""`dump_events` and `load_events`.

There is one item for each event. The first also has the format's `version`, and the length of any given `history` as
`known`. A stream that ends on `Failed` fails with that error, and any other completes: one that did otherwise gets a
last item of the type `end`.
"""

from collections.abc import Callable, Sequence

from pydantic_core import ValidationError
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase, SchedulerBase

from golato_rx.readers.stored.codec import EventReader, EventWriter
from golato_rx.readers.stored.data import error_from_data, error_to_data
from golato_rx.values.errors import GolatoError, ParseError
from golato_rx.values.events import Event, Failed, Spent
from golato_rx.values.jsontext import WRONG_SHAPE, Json
from golato_rx.values.messages import Message, as_messages
from golato_rx.values.schema import describe_faults

FORMAT_VERSION = 1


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
    """The error with which a stream would end after this event. A `Spent` may come anywhere."""
    return event.error if isinstance(event, Failed) else before if isinstance(event, Spent) else None


class _Dump:
    def __init__(self, observer: ObserverBase[Json], history: tuple[Message, ...]) -> None:
        self._observer = observer
        self._writer = EventWriter(history)
        self._header: Json = {"version": FORMAT_VERSION} | ({"known": len(history)} if history else {})
        self._error: GolatoError | None = None

    def on_next(self, event: Event) -> None:
        try:
            item = self._writer.write(event)
        except Exception as error:
            return self._observer.on_error(error)
        self._error = _error_after(event, self._error)
        return self._emit(item)

    def end(self, error: Exception | None = None) -> None:
        if not isinstance(error, GolatoError | None):
            return self._observer.on_error(error)  # A bug is no outcome of the run.
        if error is not self._error:
            self._emit({"type": "end", "error": None if error is None else error_to_data(error)})
        return self._observer.on_completed()

    def _emit(self, item: Json) -> None:
        if self._header:
            item, self._header = self._header | item, {}
        self._observer.on_next(item)


class _Load:
    def __init__(self, observer: ObserverBase[Event], history: tuple[Message, ...]) -> None:
        self._observer = observer
        self._history = history
        self._reader: EventReader | None = None
        self._error: GolatoError | None = None
        self._count = 0

    def on_next(self, item: Json) -> None:
        self._count += 1
        try:
            event = self._read(item)
        except (*WRONG_SHAPE, RecursionError) as error:
            why = describe_faults(error) if isinstance(error, ValidationError) else str(error)
            why = f"{why} is missing or unknown" if isinstance(error, KeyError) else why
            return self._observer.on_error(ParseError(f"cannot load item {self._count} of the events: {why}"))
        if event is not None:
            self._error = _error_after(event, self._error)
            self._observer.on_next(event)
        return None

    def on_completed(self) -> None:
        if self._error is None:
            self._observer.on_completed()
        else:
            self._observer.on_error(self._error)

    def _read(self, item: Json) -> Event | None:
        if not isinstance(item, dict):
            raise ValueError(f"it is a {type(item).__name__}, and not a JSON object")
        fields = dict(item)
        if "version" in fields:
            self._reader = self._begin(fields.pop("version"), fields.pop("known", 0))
        if self._reader is None:
            raise ValueError("it has no version, so it is not the first item of a dump")
        if (kind := fields.pop("type")) != "end":
            return self._reader.read(kind, fields)
        self._error = None if fields["error"] is None else error_from_data(fields["error"])
        return None

    def _begin(self, version: object, known: object) -> EventReader:
        if version != FORMAT_VERSION:
            raise ValueError(f"it has format version {version!r}, and this golato_rx reads only {FORMAT_VERSION}")
        if known not in (0, len(self._history)):
            raise ValueError(f"it was dumped with a history of {known} messages, and {len(self._history)} are given")
        return EventReader(self._history if known else ())
