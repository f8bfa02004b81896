"""Lists of messages in which no message is written twice, so that a run's requests take linear space.

A list is `{"kept": n, "more": [...]}`: the first `n` messages of the last request, and then the rest. Each of those is
a new message, or a `[start, stop]` range of all that have been written so far.
"""

import copy
from collections.abc import Sequence
from typing import Any

from golato_rx.readers.stored.data import from_data, to_data
from golato_rx.values.jsontext import Json
from golato_rx.values.messages import AssistantMessage, Message, ToolMessage, UserMessage

_CLASSES = {"user": UserMessage, "assistant": AssistantMessage, "tool": ToolMessage}


class MessageTable:
    """The messages that a dump has written so far. The writer and the reader each keep one, and fill it alike."""

    def __init__(self, history: tuple[Message, ...]) -> None:
        self.last_request = history
        self._seen = list(history)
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
                more.append(to_data(message))
                self.add(message)
        return {"kept": kept, "more": more}

    def read(self, data: Json) -> tuple[Message, ...]:
        messages = list(_part_of(self.last_request, 0, data["kept"]))
        for item in data["more"]:
            if isinstance(item, dict):
                messages.append(from_data(_CLASSES[item["role"]], item))
                self.add(messages[-1])
            else:
                messages += _part_of(self._seen, *item)
        return tuple(messages)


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
    return message.text if isinstance(message, UserMessage) else message.id


def _part_of(messages: Sequence[Message], start: int, stop: int) -> Sequence[Message]:
    if not 0 <= start <= stop <= len(messages):
        raise ValueError("it refers to messages that the items before it do not hold")
    return messages[start:stop]
