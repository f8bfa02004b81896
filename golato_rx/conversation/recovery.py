"""Getting a conversation going again when the provider refuses something in its history.

An error rarely says which part was at fault. So the request is tried with less and less of the history, and `Turns`
keeps the reduced history only once the provider has answered it.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import reactivex as rx
from reactivex import Observable
from reactivex import operators as ops

from golato_rx.conversation.refusals import PROVIDER_REFUSALS, without_content
from golato_rx.loop.prepare import prepare
from golato_rx.values.events import Compacted, Event, StepRequest
from golato_rx.values.files import File
from golato_rx.values.messages import AssistantMessage, Content, Message, Text, ToolMessage, UserMessage

_REFUSALS_BEFORE_DROPPING_TURNS = 2


class Recovery:
    """Two stages for a run that follows `refusals` refused runs: `reduce` goes before the user's, and `retry` after.

    They act only on the run's first request. Its own prompt is never changed.
    """

    def __init__(self, refusals: int) -> None:
        self._refusals = refusals
        self._candidates: Iterator[list[Message]] | None = None
        self._next: list[Message] | None = None

    def reduce(self, step: Observable[Event]) -> Observable[Event]:
        return prepare(self._changes)(step)

    def retry(self, step: Observable[Event]) -> Observable[Event]:
        def once_more(error: Exception, _: object) -> Observable[Event]:
            if isinstance(error, PROVIDER_REFUSALS) and self._candidates is not None:
                self._next = next(self._candidates, None)
                if self._next is not None:
                    logging.getLogger("golato_rx").warning("Trying with less of a refused history: %s", error)
                    return step.pipe(ops.catch(once_more))
            return rx.throw(error)

        return step.pipe(ops.catch(once_more))

    def _changes(self, step: StepRequest) -> Compacted | None:
        if step.number > 1:
            self._candidates = None
        elif self._next is not None:
            return Compacted(self._next)
        else:
            *earlier, prompt = step.request.messages
            self._candidates = ([*each, prompt] for each in _each_different(earlier, self._refusals))
        return None


def _each_different(history: list[Message], refusals: int) -> Iterator[list[Message]]:
    last = history
    for reduced in _reductions(history, refusals):
        if reduced != last:
            yield (last := reduced)


def _reductions(history: list[Message], refusals: int) -> Iterator[list[Message]]:
    """Give ever smaller histories. What came after the last response is suspected first: it was never accepted."""
    end = max((at + 1 for at, each in enumerate(history) if isinstance(each, AssistantMessage)), default=0)
    accepted, suspect = history[:end], history[end:]
    yield [*accepted, *map(_without_files, suspect)]
    yield [*map(_without_files, history)]
    suspect = [without_content(each) for each in suspect if isinstance(each, ToolMessage)]
    yield [*accepted, *suspect]
    plain = [each for message in (*accepted, *suspect) for each in _as_plain_text(_without_files(message))]
    yield plain
    if refusals >= _REFUSALS_BEFORE_DROPPING_TURNS:
        turns = [at for at, each in enumerate(plain) if isinstance(each, UserMessage)]
        yield plain[: turns[-1] if turns else 0]
        while turns := turns[(len(turns) + 1) // 2 :]:
            yield plain[turns[0] :]
        yield []


def _without_files(message: Message) -> Message:
    if isinstance(message, UserMessage):
        return UserMessage(_named(message.parts))
    if isinstance(message, AssistantMessage):
        return message
    results = [
        each if isinstance(each.content, str) else replace(each, content=_named(each.parts)) for each in message.results
    ]
    return replace(message, results=tuple(results))


def _named(parts: Sequence[Content]) -> tuple[Content, ...]:
    note = "[The file {} was left out, since the provider refused it.]"
    return tuple([note.format(each.name or each.media_type) if isinstance(each, File) else each for each in parts])


def _as_plain_text(message: Message) -> list[Message]:
    """Give the message without calls, thinking or a provider's signatures, or nothing if it then says nothing."""
    if isinstance(message, ToolMessage):
        return [UserMessage(tuple([f"Result of {each.name}: {each.text}" for each in message.results]))]
    if isinstance(message, UserMessage):
        return [message] if message.text.strip() else []
    text = "\n".join([message.text, *[f"I called {each.name}: {each.raw_arguments}" for each in message.tool_calls]])
    return [replace(message, parts=(Text(text),), continuity=None)] if text.strip() else []
