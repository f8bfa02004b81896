"""Writing events and controls as pages, and reading them back.

A page is a JSON list. An object in it is an event, as `EventDumper` wrote it for its run. A list in it is a control.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from golato_rx.conversation.chat_state import ChatState, Control, RequestSettings, Reset, is_control
from golato_rx.conversation.control_format import dump_control, load_control
from golato_rx.conversation.cursor import LogCursor
from golato_rx.conversation.inputs import Input
from golato_rx.conversation.logged import Decided, Logged, Received, Rewound
from golato_rx.conversation.outcomes import Ended, Taken
from golato_rx.conversation.stores.database import Page
from golato_rx.readers.stored.dump import EventDumper, EventLoader
from golato_rx.state.run_state import RunState
from golato_rx.values.errors import GolatoError, StoreError
from golato_rx.values.events import Event, Feedback, RunStart, StepRequest
from golato_rx.values.jsontext import WRONG_SHAPE, Json, loads
from golato_rx.values.messages import UserMessage

Item: TypeAlias = Control | Event


class Written(NamedTuple):
    """An item with its stored form."""

    item: Item
    data: object


def has_position(item: Item) -> bool:
    """Whether readers see the item, as a `Logged`."""
    return not is_control(item) or type(item) is Ended or (isinstance(item, Input | Reset) and bool(item.position))


def as_received(input: Input) -> Received:
    assert isinstance(input.content, UserMessage)
    return Received(input.content, input.id, input.position)


def position_of_last_message(page: Page) -> int:
    """Give the position of the message that ends a page, which needs none of the pages before it."""
    message: Input = load_control(loads(page.data)[-1], ChatState(), RunState())
    return message.position


class PageWriter:
    """Gives items their stored form. They follow `state`, and their events are all of one run."""

    def __init__(self, state: ChatState) -> None:
        self.state = state
        self._dumper: EventDumper | None = None

    def write(self, items: Iterable[Item]) -> list[Written]:
        return [each for item in items for each in self._write(item)]

    def _write(self, item: Item) -> Iterator[Written]:
        if is_control(item):
            yield Written(item, dump_control(item, self.state))
            self.state = self.state.after(item)
            return
        self._dumper = self._dumper or EventDumper(self.state.run.known if self.state.run else ())
        data = self._dumper.dump(item)
        if type(item) is not StepRequest or len(settings := data["request"]) == 1:
            yield Written(item, data)
            return
        data["request"] = {"messages": settings.pop("messages")}
        if settings != self.state.settings:
            yield from self._write(RequestSettings(settings))
        yield Written(item, ["with settings", data])


class RunSoFar:
    """What a reader has seen of one run."""

    def __init__(self) -> None:
        self.after: int | None = None  # The position before its first event.
        self.events: list[Event] = []
        self.state = RunState()
        self.loader: EventLoader | None = None
        self.taking: list[Received] = []  # The messages that have left the queue, and whose events have yet to come.
        self.taken: list[tuple[UserMessage, Received]] = []  # Each message as its event holds it, and as it was sent.

    def add(self, event: Event) -> Received | None:
        """Fold an event, and give the message that it takes."""
        self.events.append(event)
        self.state.add(event)
        if not self.taking:
            return None
        match event:
            case RunStart(messages=[*_, UserMessage() as message]) | Feedback(message, is_steering=True):
                if message == self.taking[0].message:
                    self.taken.append((message, self.taking.pop(0)))
                    return self.taken[-1][1]
        return None


class ReadItem(NamedTuple):
    """An item of a page, with its stored form, what readers see of it, and the run that it belongs to."""

    item: Item
    data: object
    logged: Logged | None
    run: RunSoFar


class PageReader:
    """Reads pages in order. To read events, it must start between two runs.

    `state`, `position` and `run` are as of the last item that was read, and `cursor` as of the last whole page.
    """

    def __init__(self, cursor: LogCursor) -> None:
        self.cursor, self.state, self.position = cursor, cursor.state, cursor.position
        self.run = RunSoFar()

    def read(self, page: Page) -> list[ReadItem]:
        return list(self.items_of(page))

    def items_of(self, page: Page, until: float = math.inf) -> Iterator[ReadItem]:
        """Read the page an item at a time, and stop once position `until` is reached."""
        self.position = page.position
        try:
            for data in loads(page.data):
                yield self._read(data)
                if self.position >= until:
                    return
        except (*WRONG_SHAPE, GolatoError) as error:
            raise StoreError(f"page {page.number} of the conversation cannot be read: {error}") from error
        self.cursor = self.cursor.after(page, self.position, self.state)

    def _read(self, data: Any) -> ReadItem:
        run = self.run
        if isinstance(data, dict):
            return self._read_event(data, data)
        if data[0] == "with settings":
            return self._read_event(data[1] | {"request": data[1]["request"] | self.state.settings}, data)
        control: Control = load_control(data, self.state, run.state)
        if isinstance(control, Taken) and (input := self.state.input_of(control.page)) and input.is_message:
            run.taking.append(as_received(input))
        elif isinstance(control, Ended):
            self.run = RunSoFar()
        self.state = self.state.after(control)
        self.position += (is_shown := has_position(control))
        return ReadItem(control, data, _as_logged(self.position, control, run) if is_shown else None, run)

    def _read_event(self, event_data: Json, data: object) -> ReadItem:
        run = self.run
        if run.loader is None:
            run.loader, run.after = EventLoader(self.state.run.known if self.state.run else ()), self.position
        event = run.loader.load(event_data)
        self.position += 1
        left_out = self.state.carried.left_out if type(event) is RunStart else 0
        return ReadItem(event, data, Logged(self.position, event, run.add(event), (), left_out), run)


def _as_logged(position: int, control: Control, run: RunSoFar) -> Logged:
    if isinstance(control, Ended):
        messages = [control.result.messages[at] for at in control.refused]
        refused = [sent for message, sent in run.taken if any(message is each for each in messages)]
        return Logged(position, control.result, refused=tuple(refused))
    if isinstance(control, Reset):
        return Logged(position, Rewound(control.position or 0))
    assert isinstance(control, Input)
    content = control.content
    return Logged(position, as_received(control) if isinstance(content, UserMessage) else Decided(content))
