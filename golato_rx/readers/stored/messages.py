"""Lists of messages in which no message is written twice, so that a run's requests take linear space.

A list is `{"kept": n, "more": [...]}`: the first `n` messages of the last request, and then the rest. Each of those is
a new message, or a `[start, stop]` range of all that have been written so far.

The placeholder of a paused `as_tool` call holds its inner run's messages. A value with such results in it is written as
`{"value": ..., "inner_histories": [...]}`: first without those messages, and then a list for each placeholder.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from golato_rx.readers.stored.data import from_data, to_data
from golato_rx.values.events import ToolResultsStart
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import AssistantMessage, Message, ToolMessage, ToolResult, UserMessage

_CLASSES = {"user": UserMessage, "assistant": AssistantMessage, "tool": ToolMessage}


class MessageTable:
    """The messages that a dump has written so far. The writer and the reader each keep one, and fill it alike."""

    def __init__(self, history: tuple[Message, ...]) -> None:
        self.last_request = history
        self._seen = [*history, *_inner_messages(history)]
        self._index = _Index(self._seen)

    def for_inner_run(self) -> "MessageTable":
        """A table with the same messages, now and later, but with a last request of its own."""
        return copy.copy(self)

    def add(self, message: Message) -> None:
        self._seen.append(message)

    def write(self, messages: Sequence[Message]) -> Json:
        messages, last = tuple(messages), self.last_request
        kept = min(len(messages), len(last))
        if messages[:kept] != last[:kept]:
            kept = next(at for at in range(kept) if messages[at] != last[at])
        more: list[Any] = []
        for message in messages[kept:]:
            if more and isinstance(span := more[-1], list) and self._seen[span[1] : span[1] + 1] == [message]:
                span[1] += 1
            elif (at := self._index.find(message)) is not None:
                more.append([at, at + 1])
            else:
                more.append(self.write_value(message))
                self.add(message)
        return {"kept": kept, "more": more}

    def read(self, data: Json) -> tuple[Message, ...]:
        messages = list(_part_of(self.last_request, 0, data["kept"]))
        for item in data["more"]:
            if isinstance(item, dict):
                messages.append(self.read_value(_CLASSES[item.get("value", item)["role"]], item))
                self.add(messages[-1])
            else:
                messages += _part_of(self._seen, *item)
        return tuple(messages)

    def write_value(self, value: object) -> Any:
        """Write a message, or a field of an event that has tool results."""
        histories: list[Json] = []

        def without_history(result: ToolResult) -> ToolResult:
            histories.append(self.write(result.inner_history))
            return replace(result, inner_history=())

        data = to_data(_map_placeholders(value, without_history))
        return {"value": data, "inner_histories": histories} if histories else data

    def read_value(self, kind: Any, data: Any) -> Any:
        if not (isinstance(data, dict) and "inner_histories" in data):
            return from_data(kind, data)
        histories = list(reversed(data["inner_histories"]))
        value = from_data(kind, data["value"])
        return _map_placeholders(value, lambda result: replace(result, inner_history=self.read(histories.pop())))


def _map_placeholders(value: Any, change: Callable[[ToolResult], ToolResult]) -> Any:
    if type(value) is ToolResult:
        return change(value) if value.waiting else value
    if type(value) is ToolMessage and value.waiting:
        return replace(value, results=_map_placeholders(value.results, change))
    if type(value) is ToolResultsStart:
        results = _map_placeholders(value.results, change)
        return replace(value, results=results, resumed=_map_placeholders(value.resumed, change))
    return tuple([_map_placeholders(each, change) for each in value]) if type(value) is tuple else value


def _inner_messages(history: Sequence[Message]) -> Iterator[Message]:
    """Give the messages of the runs that wait inside a history, at all depths."""
    for message in history:
        for result in message.results if type(message) is ToolMessage else ():
            if result.inner_history:
                yield from (*result.inner_history, *_inner_messages(result.inner_history))


class _Index:
    """Finds a message in a growing list by its value, since a stage may rebuild the messages for each request."""

    def __init__(self, messages: list[Message]) -> None:
        self._messages = messages
        self._positions: dict[object, list[int]] = {}  # Of the first `_count` messages, by `_key`.
        self._count = 0

    def find(self, message: Message) -> int | None:
        messages = self._messages
        for at in range(self._count, len(messages)):
            self._positions.setdefault(_key(messages[at]), []).append(at)
        self._count = len(messages)
        return next((at for at in reversed(self._positions.get(_key(message), ())) if messages[at] == message), None)


def _key(message: Message) -> object:
    return (message.text, message.is_note) if isinstance(message, UserMessage) else message.id


def _part_of(messages: Sequence[Message], start: int, stop: int) -> Sequence[Message]:
    if not 0 <= start <= stop <= len(messages):
        raise ValueError("it refers to messages that the items before it do not hold")
    return messages[start:stop]
