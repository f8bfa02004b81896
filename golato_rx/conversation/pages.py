"""Writing entries and events as pages, and reading them back."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import reactivex as rx
from reactivex import Observable
from reactivex.abc import ObserverBase
from reactivex.disposable import Disposable

from golato_rx.conversation.entries import Entry, Settings, Standing, dump_entry, is_entry, load_entry
from golato_rx.conversation.inputs import Input
from golato_rx.conversation.logged import Logged, Received
from golato_rx.conversation.stores.database import Append, Page, StoreError
from golato_rx.readers.stored.operators import dump_events, load_events
from golato_rx.state.run_state import RunState
from golato_rx.values.errors import GolatoError
from golato_rx.values.events import Event, StepRequest
from golato_rx.values.jsontext import WRONG_SHAPE, Json, loads
from golato_rx.values.messages import Message, UserMessage
from golato_rx.values.results import Err, Ok

In = TypeVar("In")
Out = TypeVar("Out")
Item: TypeAlias = Entry | Event

_SMALLEST_SNAPSHOT = 4096


def has_position(item: Item) -> bool:
    """Whether readers see it, as a `Logged`."""
    return not is_entry(item) or isinstance(item, (Ok, Err)) or (type(item) is Input and item.is_message)


class Place(NamedTuple):
    """What the pages up to `number` come to."""

    birth: str = ""
    number: int = 0
    position: int = 0
    standing: Standing = Standing()
    snapshot_size: int = 0  # Of the last page that began with a `Standing`.
    size_since: int = 0
    stamp: str = ""

    @property
    def needs_snapshot(self) -> bool:
        """So snapshots take space in line with the log, and a reader needs time in line with the history."""
        return self.size_since > 2 * max(self.snapshot_size, _SMALLEST_SNAPSHOT)

    def after(self, page: Page | Append, position: int, standing: Standing) -> "Place":
        size = len(page.data)
        sizes = (size, 0) if page.data.startswith('[["standing"') else (self.snapshot_size, self.size_since + size)
        return Place(self.birth or page.stamp, page.number, position, standing, *sizes, page.stamp)

    def with_own(self, page: Append, entries: Iterable[Entry]) -> "Place":
        """After a page that this process has stored, and so need not read."""
        return self.after(page, page.last_position, functools.reduce(Standing.after, entries, self.standing))


def _as_function(operator: Callable[[Observable[In]], Observable[Out]]) -> Callable[[In], Out]:
    """For an operator that at once gives one item for each. Its error is raised."""
    sources: list[ObserverBase[In]] = []
    made: list[Out] = []

    def subscribe(source: ObserverBase[In], _: object) -> Disposable:
        sources.append(source)
        return Disposable()

    def function(item: In) -> Out:
        sources[0].on_next(item)
        return made.pop()

    operator(rx.create(subscribe)).subscribe(made.append)
    return function


class RunWriter:
    """The stored form of what one owner adds to one run."""

    def __init__(self, standing: Standing) -> None:
        self._settings = standing.settings
        self._dump = _as_function(dump_events(history=standing.history))

    def write(self, item: Item) -> Iterator[tuple[Item, object]]:
        if is_entry(item):
            yield item, dump_entry(item)
            return
        data = self._dump(item)
        if type(item) is not StepRequest or len(settings := data["request"]) == 1:
            yield item, data
            return
        data["request"] = {"messages": settings.pop("messages")}
        if settings != self._settings:
            self._settings = settings
            yield from self.write(Settings(settings))
        yield item, ["with settings", data]


class Reader:
    """Reads pages in order, from a place between two runs. If `events` is set, it has those of the run under way."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.events: list[Event] | None = None
        self._state = RunState()
        self.run_after: int | None = None  # The position before that run's first event.
        self._load: Callable[[Json], Event] | None = None

    def read(self, page: Page) -> list[Item]:
        items: list[Item] = []
        standing, position = self.place.standing, page.position
        try:
            for data in loads(page.data):
                item = self._item(data, standing)
                if is_entry(item):
                    standing = standing.after(item)
                elif self.run_after is None:
                    self.run_after = position
                position += has_position(item)
                items.append(item)
        except (*WRONG_SHAPE, GolatoError) as error:
            raise StoreError(f"page {page.number} of the conversation cannot be read: {error}") from error
        self.place = self.place.after(page, position, standing)
        return items

    def _item(self, data: Any, standing: Standing) -> Item:
        if isinstance(data, dict):
            return self._event(data, standing.history)
        if data[0] == "with settings":
            return self._event(data[1] | {"request": data[1]["request"] | standing.settings}, standing.history)
        entry: Entry = self._state.result() if data == ["result"] else load_entry(data, standing)
        if isinstance(entry, (Ok, Err)):
            self._state, self.run_after, self._load = RunState(), None, None
            self.events = None if self.events is None else []
        return entry

    def _event(self, data: Json, history: tuple[Message, ...]) -> Event:
        self._load = self._load or _as_function(load_events(history=history))
        self._state.add(event := self._load(data))
        if self.events is not None:
            self.events.append(event)
        return event


def as_received(input: Input) -> Received:
    assert isinstance(input.content, UserMessage)
    return Received(input.content, input.id)


def as_logged(page: Page, items: Iterable[Item]) -> Iterator[Logged]:
    shown: Iterable[Any] = filter(has_position, items)
    for position, item in enumerate(shown, page.position + 1):
        yield Logged(position, as_received(item) if type(item) is Input else item)
