"""Writing entries and events as pages, and reading them back."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import reactivex as rx
from reactivex import Observable
from reactivex.abc import ObserverBase
from reactivex.disposable import Disposable

from golato_rx.conversation.controls import ChatState, Control, Settings, dump_control, is_control, load_control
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
Item: TypeAlias = Control | Event

_SMALLEST_SNAPSHOT = 4096


def has_position(item: Item) -> bool:
    """Whether readers see it, as a `Logged`."""
    return not is_control(item) or isinstance(item, (Ok, Err)) or (type(item) is Input and item.is_message)


class LogCursor(NamedTuple):
    """What the pages up to `number` come to."""

    birth: str = ""
    number: int = 0
    position: int = 0
    state: ChatState = ChatState()
    snapshot_size: int = 0  # Of the last page that began with a `ChatState`.
    size_since: int = 0
    stamp: str = ""

    @property
    def needs_snapshot(self) -> bool:
        """So snapshots take space in line with the log, and a reader needs time in line with the history."""
        return self.size_since > 2 * max(self.snapshot_size, _SMALLEST_SNAPSHOT)

    def after(self, page: Page | Append, position: int, state: ChatState) -> "LogCursor":
        size = len(page.data)
        sizes = (size, 0) if page.data.startswith('[["standing"') else (self.snapshot_size, self.size_since + size)
        return LogCursor(self.birth or page.stamp, page.number, position, state, *sizes, page.stamp)

    def with_own(self, page: Append, entries: Iterable[Control]) -> "LogCursor":
        """After a page that this process has stored, and so need not read."""
        return self.after(page, page.last_position, functools.reduce(ChatState.after, entries, self.state))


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


class PageWriter:
    """The stored form of what one owner adds to one run."""

    def __init__(self, state: ChatState) -> None:
        self._settings = state.settings
        self._dump = _as_function(dump_events(history=state.history))

    def write(self, item: Item) -> Iterator[tuple[Item, object]]:
        if is_control(item):
            yield item, dump_control(item)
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


class PageReader:
    """Reads pages in order, from a cursor between two runs. If `events` is set, it has those of the run under way."""

    def __init__(self, cursor: LogCursor) -> None:
        self.cursor = cursor
        self.events: list[Event] | None = None
        self._run = RunState()
        self.run_after: int | None = None  # The position before that run's first event.
        self._load: Callable[[Json], Event] | None = None

    def read(self, page: Page) -> list[Item]:
        items: list[Item] = []
        state, position = self.cursor.state, page.position
        try:
            for data in loads(page.data):
                item = self._item(data, state)
                if is_control(item):
                    state = state.after(item)
                elif self.run_after is None:
                    self.run_after = position
                position += has_position(item)
                items.append(item)
        except (*WRONG_SHAPE, GolatoError) as error:
            raise StoreError(f"page {page.number} of the conversation cannot be read: {error}") from error
        self.cursor = self.cursor.after(page, position, state)
        return items

    def _item(self, data: Any, state: ChatState) -> Item:
        if isinstance(data, dict):
            return self._event(data, state.history)
        if data[0] == "with settings":
            return self._event(data[1] | {"request": data[1]["request"] | state.settings}, state.history)
        entry: Control = self._run.result() if data == ["result"] else load_control(data, state)
        if isinstance(entry, (Ok, Err)):
            self._run, self.run_after, self._load = RunState(), None, None
            self.events = None if self.events is None else []
        return entry

    def _event(self, data: Json, history: tuple[Message, ...]) -> Event:
        self._load = self._load or _as_function(load_events(history=history))
        self._run.add(event := self._load(data))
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
