"""Reading pages back as entries and events."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from golato_rx.conversation.entries import Entry, Item, Standing, has_position, is_entry, load_entry
from golato_rx.conversation.inputs import Input
from golato_rx.conversation.logged import Logged, Received
from golato_rx.conversation.stores.database import Append, Page, StoreError
from golato_rx.readers.stored.codec import EventReader
from golato_rx.state.run_state import RunState
from golato_rx.values.errors import GolatoError
from golato_rx.values.events import Event
from golato_rx.values.jsontext import WRONG_SHAPE, Json, loads
from golato_rx.values.messages import Message, UserMessage
from golato_rx.values.results import Err, Ok

_SMALLEST_SNAPSHOT = 4096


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


class Reader:
    """Reads pages in order, from a place between two runs. If `events` is set, it has those of the run under way."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.events: list[Event] | None = None
        self._state = RunState()
        self.run_after: int | None = None  # The position before that run's first event.
        self._reader: EventReader | None = None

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
            self._state, self.run_after, self._reader = RunState(), None, None
            self.events = None if self.events is None else []
        return entry

    def _event(self, data: Json, history: tuple[Message, ...]) -> Event:
        self._reader = self._reader or EventReader(history)
        self._state.add(event := self._reader.read(data))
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
